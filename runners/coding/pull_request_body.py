"""What a pull request says: the changes, their evidence, who asked and who approved."""

import re
from collections.abc import Mapping, Sequence

from runners.evidence.report import Report
from runners.wording import in_words
from storage.models import Changeset, Thread

SUMMARIES_ROOM = 30_000
EVIDENCE_ROOM = 10_000
FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))(?:\n *``` *$|\Z)", re.MULTILINE)
PIECE = re.compile(r"(?P<span>`[^`|\n]+`)|[^\s`]+|`")
ACTS = re.compile(r"@\w|[#!]\d|(?i:gh-\d)|://")
"""Mentions, and references to issues, which close them after a word such as "fixes"."""
ESCAPES = str.maketrans({"\\": "\\\\", "`": "\\`", "[": "\\[", "~": "\\~", "<": "&lt;", "&": "&amp;"})


def body(thread: Thread, commits: Sequence[Changeset], names: Mapping[str, str]) -> str:
    """`names` has those of the requester and the approvers, by id."""
    last = commits[-1]
    report = Report.model_validate(last.report) if last.report else None
    lines = report.lines() if report else ["These files were committed without checks."]
    approvers = in_words(dict.fromkeys(names[str(commit.decided_by)] for commit in commits))
    credit = inert(f"Requested by {names[thread.started_by]}, and approved by {approvers}")
    parts = [
        *(inert(commit.summary[: SUMMARIES_ROOM // len(commits)]) for commit in commits),
        f"**Evidence: {report.badge if report else 'none'}**, for commit {last.commit}",
        inert("\n".join(f"- {' '.join(line.split())}" for line in lines)[:EVIDENCE_ROOM]),
        f"{credit}, in [this Slack thread]({thread.link})." if thread.link else f"{credit}.",
    ]
    return "\n\n".join(parts)


def inert(markdown: str) -> str:
    """Still Markdown, but it mentions nobody, closes no issue, runs no quick action, and loads or hides nothing."""
    parts, position = [], 0
    for block in FENCE.finditer(markdown):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block["code"]))])
        parts += [_prose(markdown[position : block.start()]), f"{fence}{block['language']}\n{block['code']}\n{fence}"]
        position = block.end()
    return "".join([*parts, _prose(markdown[position:])])


def _prose(text: str) -> str:
    return re.sub(r"(?m)(^|\r)( *)/", r"\1\2\\/", PIECE.sub(_piece, text))


def _piece(found: re.Match[str]) -> str:
    """What would act becomes code. A space keeps it from running into other code, which would undo both."""
    piece = found[0]
    if not found["span"] and not ACTS.search(piece):
        return piece.translate(ESCAPES)
    word = piece.rstrip(".,;:")
    code = (
        piece if found["span"] else f"`{word.replace('|', '¦')}`{piece[len(word) :]}"
    )  # a bar would end a table's cell
    before = " " if found.string.endswith("`", 0, found.start()) else ""
    after = " " if found.string.startswith("`", found.end()) else ""
    return f"{before}{code}{after}"
