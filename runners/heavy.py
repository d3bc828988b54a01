"""The one place where work that grows with its input leaves the event loop.

It goes to another process, since a thread would keep Python's lock through a whole regular expression or parse.
"""

import asyncio
import pickle
import signal
import tempfile
import traceback
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from anyio import BrokenWorkerProcess, CapacityLimiter, open_process, to_process
from anyio.abc import Process

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

SMALL = 16_000
"""Up to this many characters or bytes, the work costs less than sending it away."""
LARGE = 2_000_000
"""From this size on, input and result go through files. A pipe would copy them several times, on the event loop."""
PROCESSES = CapacityLimiter(4)
"""Each is started when it is first needed."""
_IS_AWAY = ContextVar("is_away", default=False)
"""Set in those processes, so that they start no more."""
_OWN_LOOP = asyncio.Runner()
"""Each of them keeps one event loop, since an `alru_cache` is emptied when the loop changes."""


async def run(function: Callable[[*Arguments], Result], *arguments: *Arguments, size: int | None = None) -> Result:
    """Calls a pure function that has a name in its module. Arguments and result are pickled.

    `size` is the input's length, where that is known. Never await this in a transaction.
    """
    if _stays_here(size):
        return function(*arguments)
    if size and size >= LARGE:
        with tempfile.TemporaryDirectory() as folder:
            given, returned = Path(folder, "given"), Path(folder, "returned")
            await asyncio.to_thread(_dump, arguments, given)
            await run(_between_files, function, given, returned)
            result: Result = await asyncio.to_thread(_load, returned)
            return result
    send = partial(to_process.run_sync, _in_the_process, function, arguments, cancellable=True, limiter=PROCESSES)
    try:
        return await send()
    except BrokenWorkerProcess:  # it was killed, perhaps for somebody else's use of memory
        return await send()


async def run_async(
    function: Callable[[*Arguments], Coroutine[Any, Any, Result]], *arguments: *Arguments, size: int | None = None
) -> Result:
    """The same for work that reads a mirror as it goes. It gets an event loop of its own, and no database."""
    if _stays_here(size):
        return await function(*arguments)
    return await run(_in_own_loop, function, arguments, size=size)


def _stays_here(size: int | None) -> bool:
    return _IS_AWAY.get() or (size is not None and size <= SMALL)


def _between_files(function: Callable[..., Any], given: Path, returned: Path) -> None:
    _dump(function(*_load(given)), returned)


def _dump(value: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(value, file)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _in_own_loop(function: Callable[..., Coroutine[Any, Any, Result]], arguments: tuple[Any, ...]) -> Result:
    return _OWN_LOOP.run(function(*arguments))


def _in_the_process(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    # Ctrl-C reaches this process too, which Aval still needs while it winds down. It ends when Aval does.
    signal.signal(signal.SIGINT, lambda *_: None)
    _IS_AWAY.set(True)
    try:
        return function(*arguments)
    except Exception as error:
        error.add_note(traceback.format_exc())  # pickling drops the traceback itself
        raise


async def _start_python(command: list[str], **options: Any) -> Process:
    """With -P it imports nothing from the current folder, which `aval check` must not trust."""
    python, *arguments = command
    return await open_process([python, "-P", *arguments], **options)


# anyio has no option for it, and PYTHONSAFEPATH would reach every other program that Aval starts.
to_process.open_process = _start_python  # type: ignore[attr-defined, assignment]
