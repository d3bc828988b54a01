"""A pull request's news as it is stored for a card: masked, and bounded. And what Address it hands the coder."""

import re
from collections.abc import Sequence

from runners.errors import Problem
from runners.repos import git
from runners.repos.forges import Api, Check, Comment, Limited, PullRequest
from runners.teams.masking import Masker
from runners.wording import sendable, storable
from storage.models import Json

MAX_COMMENTS = 50
MAX_CHECKS = 20
MAX_LOGS = 5
MAX_PATHS = 50
COMMENT_CHARACTERS = 4000
LOG_CHARACTERS = 5000
NAME_CHARACTERS = 200
ADDRESS = re.compile(r"https?://[A-Za-z0-9.-]{1,100}(?::\d{1,5})?(?:/[!-~]{0,400})?")
ON_BASE = {"failed": "It fails on {} too.", "passed": "It passes on {}."}
REQUESTS = {
    "comments": "Address the attached comments on the pull request. Say which you did not follow, and why.",
    "checks": "Mend what makes the pull request's checks fail. The ends of their logs are attached.",
    "conflict": (
        "Resolve the pull request's conflicts with its base. Aval has merged the two in your files, with the base's "
        "lines first in each conflict. Keep what both sides meant, and change nothing else."
    ),
}


def remark(text: str) -> Json:
    """Aval's own words, in Markdown."""
    return {"about": "remark", "text": text}


def of_state(pull: PullRequest | None) -> Json:
    if not pull:
        return remark("⚠️ The host no longer has the pull request, so Aval stops following it. Open another there.")
    if pull.state == "merged":
        commit = f" as `{pull.merge_commit[:7]}`" if pull.merge_commit else ""
        return remark(f"🎉 The pull request was merged into {git.quoted(pull.target_branch)}{commit}.")
    if pull.state == "closed":
        way_on = "To go on with it, reopen it on the host, where its branch must still be."
        return remark(f"🚪 The pull request was closed without a merge. {way_on}")
    return remark("🔁 The pull request was reopened.")


def of_deletion(branch: str) -> Json:
    return remark(f"⚠️ `{branch}` was deleted. Restore it on the host, or reply `carry it over` for a new branch.")


def of_force_push(branch: str, before: str, after: str) -> Json:
    return remark(
        f"⚠️ `{branch}` was force-pushed, from `{before[:7]}` to `{after[:7]}`, which nobody approved here. "
        "Look at it on the host. A reply here goes on from it."
    )


def of_conflict(target: str, paths: Sequence[str], is_own_base: bool) -> Json:
    """Aval merges in only the branch that the thread works from."""
    shown = [sendable(path)[:NAME_CHARACTERS] for path in paths[:MAX_PATHS]]
    return {"about": "conflict", "target": target, "paths": shown, "count": len(paths), "needs_work": is_own_base}


async def of_comments(api: Api, masker: Masker, comments: Sequence[Comment]) -> list[Json]:
    """Those of people who may not push are one card apart, so that no click hands them to the coder in passing."""
    ordered = sorted(comments, key=lambda comment: comment.created_at)
    authors = {comment.author: comment for comment in ordered}
    may_write = {author: await api.may_write(comment) for author, comment in authors.items()}
    groups: list[tuple[bool | None, list[Comment]]] = []
    for right in (True, None):
        theirs = [comment for comment in ordered if may_write[comment.author] is right]
        groups += [(right, theirs[start : start + MAX_COMMENTS]) for start in range(0, len(theirs), MAX_COMMENTS)]
    groups.append((False, [comment for comment in ordered if may_write[comment.author] is False]))
    return [await _of_group(masker, group, right) for right, group in groups if group]


async def of_checks(
    api: Api, masker: Masker, commit: str, failed: Sequence[Check], target: str, on_base: Sequence[Check]
) -> Json:
    states = {check.name: check.state for check in sorted(on_base, key=lambda check: check.state == "failed")}
    items = []
    for number, check in enumerate(failed[:MAX_CHECKS]):
        text = await masker.masked((await _log(api, check) if number < MAX_LOGS else "") or check.summary)
        about_base = ON_BASE.get(states.get(check.name, ""), "").format(target)
        items.append(_item(masker, check.name, about_base, text[-LOG_CHARACTERS:], check.address))
    return {"about": "checks", "commit": commit, "items": items, "count": len(failed), "needs_work": True}


def whole(details: Json) -> str:
    """All that is stored of comments or checks, as plain text."""
    parts = [f"{item['title']} {item['remark']}".strip() + f"\n{item['text']}" for item in details["items"]]
    if details.get("may_write") is False:
        parts.insert(0, "These are by people who have no write access to the repository.")
    if more := details["count"] - len(details["items"]):
        parts.append(f"{more:,} more are only on the pull request.")
    return "\n\n".join(parts) + "\n"


async def _of_group(masker: Masker, comments: Sequence[Comment], may_write: bool | None) -> Json:
    return {
        "about": "comments",
        "items": [await _comment(masker, comment) for comment in comments[:MAX_COMMENTS]],
        "count": len(comments),
        "may_write": may_write,
        "needs_work": any(comment.body or comment.verdict != "approved" for comment in comments),
    }


async def _comment(masker: Masker, comment: Comment) -> Json:
    place = f"on {comment.path}:{comment.line}" if comment.line else f"on {comment.path}" if comment.path else ""
    verdict = {"approved": "approved it", "changes requested": "requested changes", "": ""}[comment.verdict]
    text = await masker.masked(comment.body.replace("\r\n", "\n"))
    if len(text) > COMMENT_CHARACTERS:
        text = f"{text[:COMMENT_CHARACTERS]}\n[The rest is only on the pull request.]"
    return _item(masker, comment.author, verdict or place, text, comment.address)


async def _log(api: Api, check: Check) -> str:
    try:
        return await api.log(check)
    except Limited:
        raise
    except Problem as problem:
        return f"Its log could not be read. {problem}"


def _item(masker: Masker, title: str, remark: str, text: str, address: str) -> Json:
    """An address that holds a secret is left out."""
    is_usable = ADDRESS.fullmatch(address)
    return {
        "title": storable(masker.mask(title)[:NAME_CHARACTERS]),
        "remark": storable(masker.mask(remark)[:NAME_CHARACTERS]),
        "text": storable(text),
        "address": address if is_usable and masker.mask(address) == address else "",
    }
