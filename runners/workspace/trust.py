"""What code gets when the project's configuration does not vouch for it."""

from dataclasses import replace

from runners.workspace.context import TreeUnderTest

KEPT_FROM_FORKS = ("secrets", "setup_secrets", "extra_repos", "database_dump")


def on_unlisted_branch(under_test: TreeUnderTest) -> TreeUnderTest:
    """Whoever can push a branch decides what its setup runs."""
    project = under_test.project.model_copy(update={"setup_secrets": []})
    return replace(under_test, project=project, own_cache=f"branch {under_test.branch}")


def from_fork(under_test: TreeUnderTest) -> TreeUnderTest:
    """Without `extra_repos`, only public submodules are fetched."""
    bare = type(under_test.project)(repo=under_test.project.repo)
    project = under_test.project.model_copy(update={key: getattr(bare, key) for key in KEPT_FROM_FORKS})
    return replace(under_test, project=project, own_cache=f"fork {under_test.tree}", is_from_fork=True)
