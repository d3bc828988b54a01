"""The changed files that Odoo reads and does not run. They count as run once its log shows that it loaded them."""

import posixpath
import re
from collections.abc import Iterable

from runners.evidence.lines.hits import Hits
from runners.evidence.odoo.logs import Log
from runners.repos.files import Delta

XML_COMMENT = re.compile(rb"(?s)<!--.*?-->")


async def hits(logs: Iterable[Log], delta: Delta) -> Hits:
    paths = {path for log in logs for path in log.loaded_files()}
    contents = await delta.new.read(paths & delta.written.keys())
    return {path: dict.fromkeys(_filled_lines(path, content), True) for path, content in contents.items()}


def _filled_lines(path: str, content: bytes) -> list[int]:
    if posixpath.splitext(path)[1] == ".xml":
        content = XML_COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), content)
    return [number for number, line in enumerate(content.split(b"\n"), 1) if line.strip()]
