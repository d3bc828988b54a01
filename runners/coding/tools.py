"""The coder's tools, as the model sees them."""

from pydantic import Field

from runners.agent.tools import Tool


class Bash(Tool):
    """Run a bash command, from the repository's root, with no terminal. Long output is saved to a file."""

    tool_name = "bash"
    command: str = Field(max_length=100_000)
    timeout_seconds: float | None = Field(None, gt=0, description="Kills it sooner than the usual limit.")


class ReadFile(Tool):
    """Read a text file, or a range of its lines. Each line comes after its number and a tab."""

    tool_name = "read_file"
    path: str
    from_line: int = Field(1, ge=1)
    to_line: int | None = Field(None, ge=1)


class WriteFile(Tool):
    """Create or overwrite a file."""

    tool_name = "write_file"
    path: str
    content: str


class EditFile(Tool):
    """Replace `old` with `new`. It must occur exactly once in the file, unless `replace_all` is set."""

    tool_name = "edit_file"
    path: str
    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False


class RunChecks(Tool):
    """Have Aval lint, install and test your change in a clean container."""

    tool_name = "run_checks"
    tests: list[str] | None = Field(None, max_length=100, description="Test files or names, to run only those.")


class ProjectState(Tool):
    """Show the base commit and the files changed so far."""

    tool_name = "project_state"


class AskHuman(Tool):
    """Ask a question that you cannot go on without. Ends your turn."""

    tool_name = "ask_human"
    question: str = Field(min_length=1)


class Decline(Tool):
    """Say why the request cannot or should not be done. Ends your turn."""

    tool_name = "decline"
    reason: str = Field(min_length=1)


class ProposeChangeset(Tool):
    """Hand in all changed files for review, and describe the whole change. Ends your turn."""

    tool_name = "propose_changeset"
    summary: str = Field(min_length=1, max_length=10_000)
    commit_message: str = Field(min_length=1, max_length=3000)


TOOLS = (Bash, ReadFile, WriteFile, EditFile, RunChecks, ProjectState, AskHuman, Decline, ProposeChangeset)
