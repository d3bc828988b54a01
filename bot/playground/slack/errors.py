"""The ways in which Slack says no."""


class ApiError(Exception):
    """An `ok: false` answer that a correct app has to expect, such as `not_in_channel`."""

    def __init__(self, code: str, detail: str = "") -> None:
        super().__init__(f"{code}: {detail}" if detail else code)
        self.code = code
        self.detail = detail


class Violation(ApiError):
    """The app's own mistake: a call that breaks one of Slack's limits or shapes."""


class Impossible(ValueError):
    """Something that Slack's client would not let a person do, such as clicking a button that is not there."""
