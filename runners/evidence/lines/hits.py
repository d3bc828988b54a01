"""What was measured, in one form for every language."""

from collections.abc import Iterable

Hits = dict[str, dict[int, bool]]
"""By path: each executable line, and whether it ran. A file or a line that could not be measured is absent."""


def merged(all: Iterable[Hits]) -> Hits:
    """A line ran if it did so in any of them."""
    together: Hits = {}
    for hits in all:
        for path, lines in hits.items():
            known = together.setdefault(path, {})
            known |= {line: ran or known.get(line, False) for line, ran in lines.items()}
    return together
