"""What the rater knows about a part of a command, apart from its level."""

import re
from collections.abc import Sequence

from runners.risk.levels import READ, Level
from runners.risk.scope import Scope
from runners.risk.survey import Survey

_SHOWS_SECRETS = re.compile(r"(reads|prints|searches|fetches|may read|may hold) .*secret")


def only_reads(command: str) -> bool:
    """Whether it changes nothing. It may show secrets."""
    survey = _PartSurvey(command)
    is_read = survey.rate().level == READ
    return is_read and not survey.notes.edited and not survey.notes.edited_unnamed


def unwrapped(command: str) -> Sequence[str]:
    """The words of what a simple command runs in the end: `pg_dump x` for `sudo -u postgres pg_dump x`."""
    survey = _PartSurvey(command)
    survey.rate()
    return survey.innermost


class _PartSurvey(Survey):
    innermost: Sequence[str] = ()

    def report(self, level: Level, part: str, what: str) -> None:
        if not _SHOWS_SECRETS.match(what):
            super().report(level, part, what)

    def run(self, argv: Sequence[str], scope: Scope, stdin: str) -> str:
        if argv and len(self.notes.scripts) == 1:  # not in a script for another shell
            self.innermost = argv
        return super().run(argv, scope, stdin)
