"""What may happen to a command of each level in each mode. Code enforces this, whatever the model says."""

from enum import Enum, auto

from runners.risk import Level

MODES = ("ask", "plan", "auto")


class Origin(Enum):
    """Why a command is wanted."""

    COPILOT = auto()
    APPROVED_STEP = auto()
    REPAIR = auto()


class Decision(Enum):
    RUN = auto()
    ASK = auto()
    REFUSE = auto()


def verdict(mode: str, level: Level, origin: Origin) -> Decision:
    if level == Level.READ:
        return Decision.RUN
    if level == Level.BLOCKED or mode == "ask" or (mode == "plan" and origin == Origin.COPILOT):
        return Decision.REFUSE
    unasked = Level.RISKY if origin == Origin.APPROVED_STEP else Level.SAFE
    return Decision.RUN if level <= unasked else Decision.ASK


def why_refused(mode: str, level: Level) -> str:
    if level == Level.BLOCKED:
        return "Blocked commands never run, in any mode."
    if mode == "ask":
        return "Only commands known to change nothing run in Ask mode."
    return "In Plan mode, changes run only as steps of an approved plan."
