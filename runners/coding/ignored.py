"""New files that git ignores never reach a changeset. Those that look like source are named; build output is not."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from runners.coding.paths import spec
from storage.models import Json

REASON = "git ignores it. If it belongs in the change, move it or add an exception to .gitignore"
MAX_NAMED = 50

NEVER_SOURCE = spec("*.log *.out *.tmp *.bak *.orig *.rej *.pid *.map *.min.* *.tsbuildinfo *~ *.swp *.prof")
USUALLY_BUILT = spec("""
    .* build/ _build/ dist/ out/ output/ target/ bin/ obj/ site/ _site/ public/ generated/ gen/ vendor/ venv/ env/
    coverage/ coverage.* htmlcov/ junit*.xml test-results/ testresults/ reports/ logs/ tmp/ temp/ cache/ cmake-build-*/
    *.lock *-lock.* *.d *.d.ts *_pb2*.py *.pb.* _version.py
""")
_REDIRECT = re.compile(r"""(?:>|\btee(?: -a)?)\s*["']?([^\s"';|&<>()]+)""")


def redirected_to(command: str) -> list[str]:
    """The files that a shell command seems to write text into."""
    return _REDIRECT.findall(command)


def left_out(ignored: Iterable[str], written: Collection[str], tracked: Collection[str]) -> list[Json]:
    """`written` is what the coder named as it wrote, by any path. `tracked` is the files that git has."""
    by_hand = {PurePosixPath(path).name for path in written}
    known = [PurePosixPath(path) for path in tracked]
    stems = {_stem(path) for path in known} - {"__init__"}
    folders = {path.parent for path in known}

    def is_source(path: PurePosixPath) -> bool:
        if NEVER_SOURCE.match_file(str(path).lower()):
            return False
        if path.name in by_hand:
            return True
        # A folder such as build/ that holds tracked files is no output folder here.
        judged = path.name if path.parent in folders else str(path)
        is_compiled_twin = _stem(path) in stems  # lib/cart.js, of src/cart.ts
        return not USUALLY_BUILT.match_file(judged.lower()) and not is_compiled_twin

    sources = [path for path in ignored if is_source(PurePosixPath(path))]
    named = [{"path": path, "reason": REASON} for path in sources[:MAX_NAMED]]
    if len(sources) > MAX_NAMED:
        named.append({"path": f"{len(sources) - MAX_NAMED:,} more files", "reason": "git ignores them too"})
    return named


def _stem(path: PurePosixPath) -> str:
    return path.name.partition(".")[0]
