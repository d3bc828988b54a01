"""A far end that talks nonsense loses its channel, and does no other harm."""

import asyncio

import pytest

from runners.remote.channel import Channel, ChannelLost
from runners.remote.client import Executor
from runners.remote.far.executor import SIZES, frame

EXIT = {"id": 0, "type": "exit", "status": 0, "ended_by": None, "dropped": 0}
NONSENSE = {
    "cut": frame(EXIT)[:-3],
    "huge header": SIZES.pack(2**31, 0),
    "huge payload": SIZES.pack(2, 2**31),
    "not JSON": SIZES.pack(2, 0) + b"\xff{",
    "not an object": SIZES.pack(2, 0) + b"[]",
    "unhashable id": frame({"id": []}),
    "no type": frame({"id": 0}),
    "wordy status": frame(EXIT | {"status": "fine"}),
    "endless status": frame(EXIT | {"status": float("inf")}),
    "past the cap": frame({"id": 0, "type": "output"}, bytes(20_000)) * 2 + frame(EXIT),
}


class Parrot:
    """Answers the first request with these bytes, and hangs up."""

    def __init__(self, answer: bytes) -> None:
        self.answer, self.reader = answer, asyncio.StreamReader()

    def write(self, data: bytes, /) -> None:
        self.reader.feed_data(self.answer)
        self.reader.feed_eof()

    async def drain(self) -> None:
        pass


def executor_that_hears(answer: bytes) -> Executor:
    far_end = Parrot(answer)
    return Executor(Channel(far_end.reader, far_end, ChannelLost("Lost.")))


@pytest.mark.parametrize("name", NONSENSE)
async def test_nonsense(name: str) -> None:
    with pytest.raises(ChannelLost):
        await executor_that_hears(NONSENSE[name]).run("true")


async def test_frames_for_nobody_are_dropped() -> None:
    stray = frame({"id": 7, "type": "output"}, b"stray") * 500
    assert (await executor_that_hears(stray + frame(EXIT, b"mine")).run("true")).output == b"mine"
