"""Slack's rate limits, as token buckets."""

import math
import time
from typing import NamedTuple


class Rate(NamedTuple):
    per_minute: int
    burst: int


TIER_2, TIER_3, TIER_4 = Rate(20, 20), Rate(50, 50), Rate(100, 100)
RATES = {
    "apps.connections.open": Rate(1, 10),
    "chat.postMessage": Rate(60, 10),
    "chat.update": TIER_3,
    "conversations.history": TIER_3,
    "conversations.info": TIER_3,
    "conversations.replies": TIER_3,
    "reactions.add": TIER_3,
    "usergroups.users.list": TIER_2,
    "users.conversations": TIER_2,
    "users.list": TIER_2,
    "users.lookupByEmail": TIER_3,
}


class RateLimits:
    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str], tuple[float, float]] = {}

    def admit(self, method: str, channel: str, speed: float) -> int:
        """Count a call. Returns 0, or the seconds to wait when it is one too many."""
        rate = RATES.get(method, TIER_4)
        per_second = rate.per_minute / 60 * speed
        key = (method, channel if method == "chat.postMessage" else "")
        now = time.monotonic()
        tokens, then = self._buckets.get(key, (rate.burst, now))
        tokens = min(rate.burst, tokens + (now - then) * per_second)
        if tokens < 1:
            return math.ceil((1 - tokens) / per_second)
        self._buckets[key] = (tokens - 1, now)
        return 0
