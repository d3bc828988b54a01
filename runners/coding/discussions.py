"""An issue or a pull request as text for the coder. Nothing here is masked yet."""

from runners.repos.forges import Api, Comment, Discussion, PullRequest
from runners.repos.mirror import SUBMODULE, Mirror
from runners.repos.origin import Origin
from runners.wording import counted, some

MAX_COMMENTS = 40
MAX_DIFFED_BYTES = 5_000_000


async def written_out(api: Api, discussion: Discussion) -> str:
    """Anybody can comment on a public repository, so those whom the forge calls strangers to it are left out."""
    latest = discussion.comments[-MAX_COMMENTS:]
    others = {comment.author: comment for comment in latest if comment.author != discussion.author}
    strangers = {author for author, comment in others.items() if await api.may_write(comment) is False}
    kept = [comment for comment in latest if comment.author not in strangers]
    state = "open" if discussion.is_open else "closed"
    parts = [f"# {discussion.title}\n{discussion.address}, by {discussion.author}, {state}", discussion.body]
    if earlier := len(discussion.comments) - len(latest):
        parts.append(f"[Left out: {counted(earlier, 'earlier comment')}]")
    if strangers:
        parts.append(f"[Left out: {counted(len(latest) - len(kept), 'comment')} by people who may not push here]")
    return "\n\n".join([*parts, *map(_comment, kept)])


async def diff_of(origin: Origin, pull: PullRequest) -> str:
    """From where it left its target. Of one that is too large, only the files' names."""
    mirror = origin.mirror
    target = await origin.tip(pull.target_branch)
    head = await origin.fetch_ref(pull.head_ref)
    if pull.merge_commit and await mirror.has(f"{pull.merge_commit}^"):  # its target has all of it by now
        target = f"{pull.merge_commit}^"
    start = await mirror.fork_point(target, head) if target else ""
    heading = f"From {start[:7] or 'nothing'} to {head[:7]}, of {pull.head_branch} for {pull.target_branch}"
    if pull.merge_commit == head:
        heading += ". It was fast-forwarded, so this is only its last commit"
    paths = {path for each in await mirror.compare(start, head) for path in (each.old_path, each.path)}
    if await _size(mirror, [start, head], paths) > MAX_DIFFED_BYTES:
        return f"{heading}. Its diff is too large to show. It changes: {some(sorted(paths), 300)}"
    return f"{heading}:\n{(await mirror.patch(start, head)).decode(errors='replace')}"


async def _size(mirror: Mirror, commits: list[str], paths: set[str]) -> int:
    listings = [await mirror.items(commit) for commit in commits]
    items = [listing[path] for listing in listings for path in paths if path in listing]
    oids = [item.oid for item in items if item.mode != SUBMODULE]
    sizes = await mirror.sizes(set(oids))
    return sum(sizes[oid] for oid in oids)


def _comment(comment: Comment) -> str:
    place = comment.path and f"on {comment.path}:{comment.line or ''}".rstrip(":")
    about = ", ".join(filter(None, [comment.author, f"{comment.created_at:%Y-%m-%d}", comment.verdict, place]))
    return f"## {about}\n{comment.body}"
