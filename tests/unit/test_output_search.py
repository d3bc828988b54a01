"""A search of a command's kept output."""

import zlib

import pytest

from runners.servers import outputs
from runners.servers.tools import SearchOutput


def search(text, **asked):
    return outputs.matches(zlib.compress(text.encode()), SearchOutput(**asked))


async def test_lines_around_matches_are_listed_once_and_a_long_list_can_be_continued():
    found = await search("a\nb\nHIT\r\nhit\nc\nd\ne\nhit", pattern="hit$", context=1)
    assert found == "3 of 8 lines match.\n2: b\n3: HIT\n4: hit\n5: c\n7: e\n8: hit"
    *_, last, more = (await search("hit\n" * 9000, pattern="hit", from_line=11)).split("\n")
    assert more == f"[There are more: go on with from_line {int(last.split(':')[0]) + 1}.]"


async def test_a_pattern_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(outputs, "SEARCH_SECONDS", 0.2)
    with pytest.raises(outputs.Unavailable, match="Simplify"):
        await search("a" * 30 + "!", pattern="(a+)+$")
