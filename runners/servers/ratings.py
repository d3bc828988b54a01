"""A command's rating as Aval acts on it. A long command is parsed off the event loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from runners import heavy
from runners.config.settings import Server, Team
from runners.risk import Level, Rating, Rule, rate, unnamed_edits
from runners.wording import first_few

T = TypeVar("T")

PARSING_COST = 32
"""How much longer a character of shell takes than one of plain text."""


async def parsed(function: Callable[[str], T], text: str) -> T:
    """Calls a pure function that parses a command. Never await this in a transaction."""
    return await heavy.run(function, text, size=len(text) * PARSING_COST)


async def of(text: str, team: Team, server: Server, at_least: Level = Level.READ) -> Rating:
    rules = [Rule(rule.command, rule.level, rule.reason) for rule in (*server.rules, *team.rules)]
    return await parsed(partial(_rate, rules=rules, at_least=at_least), text)


def _rate(text: str, rules: Sequence[Rule], at_least: Level) -> Rating:
    rating = rate(text, rules)
    if rating.level < at_least:
        rating = Rating(at_least, "The copilot itself marked it as dangerous.")
    if rating.level in (Level.RISKY, Level.DESTRUCTIVE) and (files := unnamed_edits(text)):
        named = first_few((f"`{file}`" for file in files), 5)
        rating = Rating(rating.level, f"{rating.reason} No copy is kept of {named}.")
    return rating
