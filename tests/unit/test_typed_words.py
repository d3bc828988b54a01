"""Words that Aval itself acts on: stops, assent and times."""

from datetime import UTC, datetime

import pytest

from handlers.assent import is_assent
from handlers.text import is_stop
from runners import moments
from runners.errors import Problem

NOW = datetime(2026, 5, 10, 9, 0, tzinfo=UTC)


def test_a_stop_is_told_from_a_request_to_stop_something():
    stops = ["stop", "STOP!!!", "`stop`", "_Abort_", "no, cancel that", "wait wait stop", "stop stop", "halt :pray:"]
    others = ["stop nginx", "cancel the query", "don't stop", "stop?", "no", "wait", "abort if the check fails", ""]
    assert [each for each in stops + others if is_stop(each)] == stops


def test_assent_is_told_from_an_instruction():
    assent = ["yes", "Yes, go ahead!", "ok do it", "LGTM", "looks good to me", "I approve", "please proceed", "vas-y"]
    others = ["yes but only on web2", "ok?", "no", "go back", "do it tomorrow", "don't do it", "continue with b", ""]
    assert [each for each in assent + others if is_assent(each)] == assent


@pytest.mark.parametrize(
    ("typed", "moment"),
    [
        ("2h", "05-10 07:00"),
        ("since 30 minutes ago", "05-10 08:30"),
        ("1W", "05-03 09:00"),
        ("yesterday", "05-09 00:00"),
        ("8:15", "05-10 08:15"),
        ("23:00 UTC", "05-09 23:00"),
        ("2026-05-01", "05-01 00:00"),
        ("2026-05-01t12:00+02:00", "05-01 10:00"),
    ],
)
def test_times(typed, moment):
    assert f"{moments.since(typed, NOW):%m-%d %H:%M}" == moment


@pytest.mark.parametrize("typed", ["soon", "25:00", "2 months", "05/01/2026", "2027-01-01", "0001-01-01T00:00+05:00"])
def test_a_time_that_is_unclear_or_to_come_is_refused(typed):
    with pytest.raises(Problem, match="UTC"):
        moments.since(typed, NOW)
