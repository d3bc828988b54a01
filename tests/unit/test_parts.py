"""A file in parts: each fits a box, and what is not typed over keeps its bytes."""

import random

import pytest

from runners.coding import parts
from runners.coding.parts import Part
from runners.coding.veil import Veil
from runners.errors import Problem
from runners.teams.masking import Masker

KEY = b"-----BEGIN RSA PRIVATE KEY-----\n" + (b"QUJD" * 16 + b"\n") * 50 + b"-----END RSA PRIVATE KEY-----\n"
PIECES = [
    "\n",
    "\r\n",
    "  ",
    "\t",
    "word",
    "é",
    "😀",
    "\ufeff",
    "\x0c",
    "[masked by Aval #1]",
    "token = Xy7-kq93-Lm2v\n",
]


def part_from(content, start=0):
    return parts.part_from(content, start, "app.ini", Veil(b"", [], Masker([])))


def every_part(content):
    part = part_from(content)
    yield part
    while part.end < len(content):
        yield (part := part_from(content, part.end))


@pytest.mark.parametrize("seed", range(20))
def test_every_part_fits_a_box_and_comes_back_unchanged(seed):
    chance = random.Random(seed)
    content = "".join(chance.choice(PIECES) * chance.choice([1, 1, 1, 3, 200]) for _ in range(25)).encode()
    for part in every_part(content):
        text = part.as_typed(content)
        assert len(text.encode("utf-16-le")) // 2 < 2400
        assert Part.parse(str(part).split()).from_typed(content, text) == content
        earlier = part_from(content, parts.start_before(content, part.start))
        assert earlier.as_typed(content) is not None and earlier.start < max(part.start, 1)


@pytest.mark.parametrize(
    ("content", "start", "old", "new", "expected"),
    [
        (b"if a:\n    if b:\n        c\n", 6, "    if b:\n", "", b"if a:\n        c\n"),
        (b"\n  a\n", 0, "  a", "b\n  a", b"\nb\n  a\n"),
        (b"a\r\nb", 3, "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xef\xbb\xbfa\r\nb\n\n", 0, "a", "z", b"\xef\xbb\xbfz\r\nb\n\n"),
        (b"a\nb\n", 2, "\nb", "", b"a\n"),
        (b"caf\xe9\nb\n", 5, "b", "c", b"caf\xe9\nc\n"),
        (b"token = Xy7-kq93-Lm2v\n", 0, "token", "my_token", b"my_token = Xy7-kq93-Lm2v\n"),
        (b"token = Xy7-kq93-Lm2v\n", 0, "[masked by Aval #1]", "$TOKEN", b"token = $TOKEN\n"),
    ],
)
def test_only_what_was_typed_changes(content, start, old, new, expected):
    part = part_from(content, start)
    assert part.from_typed(content, part.as_typed(content).replace(old, new)) == expected


@pytest.mark.parametrize(("old", "new"), [("[from line 2]\n", ""), ("#1]", "#2]"), ("#1]", "#1"), ("token", "é")])
def test_what_would_harm_the_file_is_refused(old, new):
    content = b"caf\xe9\ntoken = Xy7-kq93-Lm2v\n"
    part = part_from(content, 5)
    with pytest.raises(Problem):
        part.from_typed(content, part.as_typed(content).replace(old, new))


def test_a_key_is_masked_in_a_part_that_has_only_its_middle():
    content = b"a\n" + KEY + b"z\n"
    for line in range(1, parts.last_line(content) + 1):
        assert "QUJD" not in part_from(content, parts.start_around(content, line)).as_typed(content)


def test_a_line_is_in_the_part_around_it_however_long_it_and_its_neighbours_are():
    lengths = [0, 5, 3000, 10, 490, 1900, 200, 200, 200, 5000, 1]
    content = b"\n".join(b"x" * length for length in lengths)
    for line in range(1, len(lengths) + 1):
        first, last = part_from(content, parts.start_around(content, line)).lines(content)
        assert first <= line <= last
