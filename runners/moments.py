"""A moment in the past, as a person types it."""

import re
from datetime import UTC, datetime, time, timedelta

from runners.errors import Problem

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AGO = re.compile(r"(\d{1,4}) ?(m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?: ago)?")
CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
DAYS_BACK = {"today": 0, "yesterday": 1}
FORMS = "`2h`, `3d`, `today`, `14:30` or `2026-05-01`"


def may_begin_with(word: str) -> bool:
    return word[:1].isdigit() or word in ("since", *DAYS_BACK)


def since(typed: str, now: datetime) -> datetime:
    """In UTC unless it has an offset. A time of day is the latest that has passed."""
    typed = typed.lower().strip().removeprefix("since ").removesuffix(" utc")
    if ago := AGO.fullmatch(typed):
        return now - timedelta(**{UNITS[ago[2][0]]: int(ago[1])})
    if typed in DAYS_BACK:
        return datetime.combine(now.date() - timedelta(days=DAYS_BACK[typed]), time(), UTC)
    if clock := CLOCK.fullmatch(typed):
        moment = datetime.combine(now.date(), time(int(clock[1]), int(clock[2])), UTC)
        return moment if moment <= now else moment - timedelta(days=1)
    try:
        moment = datetime.fromisoformat(typed.upper())
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Problem("That is no time that Aval knows.", f"Write it as {FORMS}, in UTC.") from None
    if moment > now:
        raise Problem("That time is in the future.", "Times are in UTC, unless you add an offset such as `+02:00`.")
    return moment
