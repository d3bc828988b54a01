"""The command gate's decision. Every expectation is written out, and nothing here is executed."""

from datetime import UTC, datetime, timedelta

import pytest

from runners.risk import Level, Rating
from runners.servers.decision import Action, Decision, Facts, decide
from storage.models import Command, CommandState, Plan, Step

NOW = datetime(2030, 1, 1, tzinfo=UTC)
EARLIER = NOW - timedelta(minutes=1)
LATER = NOW + timedelta(minutes=1)
TEXT = "the command"

RUN = Decision(Action.RUN)
ASK = Decision(Action.ASK)
BLOCKED = Decision(Action.REFUSE, "Blocked commands never run, in any mode.")
READS_ONLY = Decision(Action.REFUSE, "Only commands known to change nothing run in Ask mode.")
NEEDS_PLAN = Decision(Action.REFUSE, "In Plan mode, changes run only as steps of an approved plan.")
EXPIRED = Decision(Action.REFUSE_AS_EXPIRED, "Its approval expired before it could run.")
OBJECTED = Decision(Action.REFUSE, "Its approval no longer holds. Not theirs.")
MISDIRECTED = Decision(
    Action.REFUSE_AS_MISDIRECTED, "It moved. What was asked or approved for the one does not hold for the other."
)

ASKED_BEFORE = "It was asked for before, and did not get to run."
REPLACES = "It replaces the approved command: step 3 would then count as done."
MAY_HAVE_RUN = "Its last try timed out or has no known outcome, so it may have taken effect already."
PLAN_EXPIRED = "The plan's approval has expired."
AHEAD = "The journal is ahead."

DENIED = Command(state=CommandState.DENIED, asked=True)
DONE = Command(state=CommandState.DONE, asked=True)
UNKNOWN = Command(state=CommandState.UNKNOWN)
TIMED_OUT = Command(state=CommandState.DONE, ended_by="deadline")


def facts(level, mode="auto", command=None, **more):
    stored = {"text": TEXT, "timeout": 60, "level": level} | (command or {})
    return Facts(Command(**stored), Rating(Level(level), "Because."), mode, NOW, **more)


def repair(level, mode="plan", shown_as=None, plan_ends=LATER, **more):
    step = Step(number=3, command=TEXT, timeout=60, level=shown_as or level)
    plan = Plan(decided_by="UPLANNER", created_at=NOW, expires_at=plan_ends)
    return facts(level, mode, **{"step": step, "plan": plan} | more)


def step(level, mode="plan", command=None, **more):
    return repair(level, mode, command={"is_attempt": True} | (command or {}), **more)


def approved(level, until=LATER):
    return {"asked": True, "level": level, "decided_by": "UCLICKER", "expires_at": until}


def mismatch(when):
    return Command(reason=AHEAD, created_at=when)


def asks(*doubts):
    return Decision(Action.ASK, doubts=doubts)


@pytest.mark.parametrize(
    ("origin", "mode", "expected"),
    [
        # read, safe, risky, destructive, blocked
        (facts, "ask", [RUN, READS_ONLY, READS_ONLY, READS_ONLY, BLOCKED]),
        (facts, "plan", [RUN, NEEDS_PLAN, NEEDS_PLAN, NEEDS_PLAN, BLOCKED]),
        (facts, "auto", [RUN, RUN, ASK, ASK, BLOCKED]),
        (step, "ask", [RUN, READS_ONLY, READS_ONLY, READS_ONLY, BLOCKED]),
        (step, "plan", [RUN, RUN, RUN, ASK, BLOCKED]),
        (step, "auto", [RUN, RUN, RUN, ASK, BLOCKED]),
        (repair, "ask", [RUN, READS_ONLY, READS_ONLY, READS_ONLY, BLOCKED]),
        (repair, "plan", [RUN, RUN, ASK, ASK, BLOCKED]),
        (repair, "auto", [RUN, RUN, ASK, ASK, BLOCKED]),
    ],
)
def test_each_level_in_each_mode(origin, mode, expected):
    levels = ["read", "safe", "risky", "destructive", "blocked"]
    assert [decide(origin(level, mode)) for level in levels] == expected


CASES = {
    # A card of its own
    "approved": (facts("destructive", command=approved("destructive")), RUN),
    "rated lower since": (facts("risky", command=approved("destructive")), RUN),
    "rated higher since": (facts("destructive", command=approved("risky")), ASK),
    "blocked since": (facts("blocked", command=approved("destructive")), BLOCKED),
    "switched to Ask since": (facts("risky", "ask", approved("risky")), READS_ONLY),
    "switched to Plan since": (facts("risky", "plan", approved("risky")), NEEDS_PLAN),
    "expired": (facts("risky", command=approved("risky", until=NOW)), EXPIRED),
    "approver lost the right": (facts("risky", command=approved("risky"), objection="Not theirs."), OBJECTED),
    # A plan's approval covers only what its card showed
    "step rated lower since": (step("risky", shown_as="destructive"), RUN),
    "step rated higher since": (step("risky", shown_as="safe"), ASK),
    "step with more time": (step("risky", command={"timeout": 61}), ASK),
    "risky step with sudo": (step("risky", command={"text": f"sudo {TEXT}"}), ASK),
    "safe step with sudo": (step("safe", command={"text": f"sudo {TEXT}"}), RUN),
    "step replaced by a read": (step("read", command={"text": "another"}), asks(REPLACES)),
    "repair with other words": (repair("safe", command={"text": "another"}), RUN),
    "plan no longer approved": (step("risky", plan=None), ASK),
    "plan expired": (step("safe", plan_ends=NOW), asks(PLAN_EXPIRED)),
    "plan expired, a read": (step("read", plan_ends=NOW), RUN),
    "plan's approver lost the right": (step("risky", objection="Not theirs."), OBJECTED),
    # Doubts
    "denied before": (facts("safe", last_like=DENIED), asks(ASKED_BEFORE)),
    "a read, denied before": (facts("read", last_like=DENIED), asks(ASKED_BEFORE)),
    "denied before, now a step": (step("risky", last_like=DENIED), RUN),
    "withdrawn unasked before": (facts("safe", last_like=Command(state=CommandState.WITHDRAWN)), RUN),
    "ran before": (facts("safe", last_like=DONE), RUN),
    "unknown before": (step("safe", last_like=UNKNOWN), asks(MAY_HAVE_RUN)),
    "timed out before": (step("safe", last_like=TIMED_OUT), asks(MAY_HAVE_RUN)),
    "a read, unknown before": (facts("read", last_like=UNKNOWN), RUN),
    "a file got no copy": (facts("safe", command={"uncopied": "big"}, last_like=DENIED), ASK),
    "journal disagrees": (facts("safe", mismatch=mismatch(EARLIER)), asks(AHEAD)),
    "journal disagrees, a read": (facts("read", mismatch=mismatch(EARLIER)), RUN),
    "journal disagreed before the plan": (step("safe", mismatch=mismatch(EARLIER)), RUN),
    "journal disagrees since the plan": (step("safe", mismatch=mismatch(NOW)), asks(AHEAD)),
    "a doubt that was approved": (
        facts("safe", command=approved("safe"), last_like=UNKNOWN),
        Decision(Action.RUN, doubts=(MAY_HAVE_RUN,)),
    ),
    "several doubts": (
        step("safe", command={"text": "another"}, last_like=DENIED, plan_ends=NOW, mismatch=mismatch(LATER)),
        asks(ASKED_BEFORE, REPLACES, PLAN_EXPIRED, AHEAD),
    ),
    # The order of the checks
    "another server, even for a read": (facts("read", server_change="It moved."), MISDIRECTED),
    "another server before blocked": (facts("blocked", server_change="It moved."), MISDIRECTED),
    "the mode before a doubt": (facts("safe", "ask", last_like=DENIED), READS_ONLY),
    "asking again before expiry": (facts("destructive", command=approved("risky", until=NOW)), ASK),
    "expiry before the approver": (facts("risky", command=approved("risky", NOW), objection="Not theirs."), EXPIRED),
}


@pytest.mark.parametrize(("given", "expected"), CASES.values(), ids=CASES)
def test_approvals_doubts_and_the_order_of_the_checks(given, expected):
    assert decide(given) == expected


@pytest.mark.parametrize(
    ("given", "approver"),
    [
        (facts("safe"), None),
        (facts("risky", command=approved("risky")), "UCLICKER"),
        (step("risky"), "UPLANNER"),
        (step("destructive", command=approved("destructive")), "UCLICKER"),
        (step("safe", plan_ends=NOW), None),
        (repair("safe"), None),
    ],
)
def test_who_answers_for_a_command(given, approver):
    assert given.approver == approver
