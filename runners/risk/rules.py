"""Applies a team's rules to one simple command."""

import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from runners.risk.levels import BLOCKED, READ, Level, Rule
from runners.risk.values import DATA, WORDS, known


def deciding_rule(rules: Sequence[Rule], spellings: Sequence[Sequence[str]], level: Level) -> Rule | None:
    """The strictest rule that applies to a command of this level, in any of its spellings."""
    if level is BLOCKED:
        return None
    matching = (rule for rule in rules if any(_applies(rule, words, level) for words in spellings))
    return max(matching, key=lambda rule: rule.level, default=None)


def _applies(rule: Rule, words: Sequence[str], level: Level) -> bool:
    pattern, open_ended = _pattern(rule.command)
    if not pattern:
        return open_ended and (rule.level >= level or all(map(_plain, words)))
    if rule.level < level:
        fits = len(words) >= len(pattern) if open_ended else len(words) == len(pattern)
        return fits and all(map(_plain, words)) and all(map(fnmatchcase, words, pattern))
    # A rule that raises is not escaped by an extra option, another path to the program or an unknown word.
    if not any(fnmatchcase(name, pattern[0]) for name in (words[0], words[0].rpartition("/")[2])):
        return False
    if level is not READ and any(WORDS in word for word in words):
        return True
    rest = iter(words[1:])
    return all(
        any(fnmatchcase(word, wanted) or (level is not READ and DATA in word) for word in rest)
        for wanted in pattern[1:]
    )


def _plain(word: str) -> bool:
    return known(word) and ".." not in word.split("/")


@lru_cache(maxsize=1024)
def _pattern(command: str) -> tuple[list[str], bool]:
    """The pattern's words, and whether a last `*` stands for any further ones."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    return (words[:-1], True) if words[-1:] == ["*"] else (words, False)
