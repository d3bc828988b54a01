"""The one kind of error that is shown to people as it is."""


class Problem(Exception):
    """Something went wrong that a person can mend: what happened, and what to do next."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(f"{cause} {next_step}".strip())
        self.cause = cause
        self.next_step = next_step
