"""Climbs the ladder on somebody's pull request, as it would be merged into its target branch. No model takes part."""

from runners.active import ActiveRun
from runners.coding import checking, limits
from runners.coding.limits import TooLarge
from runners.coding.repository import Captured, Repository, Start
from runners.errors import Problem
from runners.evidence.report import Report
from runners.repos import forge_address, git
from runners.repos.forges import PullRequest
from runners.repos.origin import NoBase
from runners.teams.masking import Masker
from runners.wording import folded, sendable, some
from runners.workspace.checkout import MAX_FILE_BYTES, Change
from storage import outbox, pull_reviews
from storage.models import Json, PullReview, RunOutcome

MAX_TITLE = 250
AS_A_FORK = (
    "It comes from a fork, so it ran without secrets, `extra_repos`, `database_dump` and private submodules, "
    "and could reach only the package registries, whatever `allow_hosts` says."
)


async def review(active: ActiveRun) -> None:
    await _review(active, await _pull_request(active))


async def answer_reply(active: ActiveRun) -> None:
    """A reply has new commits reviewed. It instructs nobody, since a coder would have more than a fork may get."""
    pull = await _pull_request(active)
    async with active.services.db.read() as session:
        last = await pull_reviews.latest(session, active.thread.id)
    if not last or last.is_outdated or has_changed(pull, last):
        await _review(active, pull)
        return
    branch = pull.target_branch if last.is_from_fork else pull.head_branch
    request = git.quoted(f"/coder {active.thread.target}@{branch} … pull request {pull.number}")
    text = f"It is still at `{last.head[:7]}`, and no coder works in a review's thread. To ask one: {request}."
    async with active.write() as session:
        await active.finish(session, RunOutcome.REVIEW)
        outbox.notice(session, active.thread.id, active.services.masker.mask(text), to=active.run.requested_by)


def has_changed(pull: PullRequest, review: PullReview) -> bool:
    return (pull.address, pull.head, pull.target_branch) != (review.address, review.head, review.target_branch)


async def _pull_request(active: ActiveRun) -> PullRequest:
    async def read() -> PullRequest:
        assert active.thread.reviewed
        async with forge_address.connect(repository.project, repository.origin.token) as api:
            return await api.pull_request(active.thread.reviewed)

    repository = Repository(active.services, active.thread)
    active.report("Reading the pull request")
    pull = await active.unless_stopped(read())
    if pull.state == "merged":
        raise Problem(f"Pull request {pull.number} is already merged.", "Name one that is not.")
    return pull


async def _review(active: ActiveRun, pull: PullRequest) -> None:
    masker = active.services.masker
    repository = Repository(active.services, active.thread, pull.target_branch)
    target, tree = await active.unless_stopped(_merged(repository, pull))
    try:
        captured = await repository.capture(target, tree, [])
        _, refused = await repository.apply(_changes(captured), target)
    except TooLarge as problem:
        raise _too_large(problem) from None
    # Gitea also takes a pull request without any branch, from anybody who may read, and calls it no fork's.
    is_from_fork = pull.is_from_fork or repository.origin.branches.get(pull.head_branch) != pull.head
    is_again = active.run.arguments.get("again", False)
    report = await checking.check(active, repository, captured.snapshot, is_again, is_from_fork=is_from_fork)
    _point_out(report, refused, masker)
    if is_from_fork:
        report.notes.append(AS_A_FORK)
    review = PullReview(
        thread_id=active.thread.id,
        run_id=active.run.id,
        number=pull.number,
        address=pull.address,
        title=sendable(masker.mask(pull.title))[:MAX_TITLE],
        author=pull.author,
        head=pull.head,
        target_branch=pull.target_branch,
        base=target.base,
        is_from_fork=is_from_fork,
        files=_marked(captured.snapshot.files, refused),
        report=report.model_dump(mode="json"),
    )
    async with active.write() as session:
        active.check_stop()
        await pull_reviews.add(session, review)
        await active.finish(session, RunOutcome.REVIEW)


async def _merged(repository: Repository, pull: PullRequest) -> tuple[Start, str]:
    """Today's target, from which the commands come, and the tree that merging would give it."""
    origin, mirror = repository.origin, repository.mirror
    try:
        branch, base = await origin.base()
    except NoBase as problem:
        next_step = "Give it another target, or have an admin change `branches` in aval.toml."
        raise Problem(f"Aval cannot check against its target branch. {problem.cause}", next_step) from None
    if await origin.fetch_ref(pull.head_ref) != pull.head:
        raise Problem("The pull request is just being updated.", "Try again in a moment.")
    name = git.quoted(branch)
    if not await mirror.fork_point(base, pull.head):
        raise Problem(f"The pull request shares no history with {name}.", "Rebase it, and try again.")
    tree, conflicts = await mirror.merge_commits(base, pull.head)
    if conflicts:
        cause = f"Commit `{pull.head[:7]}` conflicts with {name} in {some(map(git.quoted, conflicts))}."
        raise Problem(f"{cause} Nothing was checked.", f"Merge {name} into it, and try again.")
    if not (differences := await mirror.compare(base, tree)):
        raise Problem(f"Commit `{pull.head[:7]}` would change nothing in {name}.", "Push a change, and try again.")
    try:
        limits.require_few_enough_files(len(differences))
    except TooLarge as problem:
        raise _too_large(problem) from None
    return Start(repository.project.repo, branch, base, base, await mirror.tree_of(base), [], None, None), tree


def _too_large(problem: TooLarge) -> Problem:
    return Problem(f"A review has the limits of a changeset. {problem.cause}", "Split the pull request.")


def _changes(captured: Captured) -> list[Change]:
    files = captured.snapshot.files
    changes = {file["old_path"]: Change(file["old_path"], None) for file in files}
    for file in files:
        content = captured.contents.get(file["oid"], b"")
        changes[file["path"]] = Change(file["path"], file["mode"], content, len(content) > MAX_FILE_BYTES)
    return list(changes.values())


def _point_out(report: Report, refused: list[Json], masker: Masker) -> None:
    """They were checked with the rest. But a passing test says nothing of what a CI file will do."""
    shown = [(sendable(masker.mask(each["path"])), sendable(masker.mask(each["reason"]))) for each in refused]
    report.protected = [path for path, _ in shown]
    notes = [f"Protected: {some(map(repr, paths))}, because {reason}." for reason, paths in folded(shown).items()]
    report.notes = [*notes, *report.notes]


def _marked(files: list[Json], refused: list[Json]) -> list[Json]:
    paths = {each["path"] for each in refused}
    return [file | {"note": "protected"} if paths & {file["path"], file["old_path"]} else file for file in files]
