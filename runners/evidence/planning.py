"""Chooses a project's profile, whose plan says what the project's containers need."""

from collections.abc import Iterable

from async_lru import alru_cache

from runners.config.settings import CodingTool
from runners.evidence.generic import Generic
from runners.evidence.odoo.modules import is_odoo
from runners.evidence.odoo.profile import Odoo
from runners.evidence.profile import Plan, Profile
from runners.repos.files import Delta
from runners.workspace.context import CheckContext, TreeUnderTest
from runners.workspace.environment import ProjectEnvironment


def profile_of(under_test: TreeUnderTest, base_paths: Iterable[str] = ()) -> Profile:
    return Odoo(under_test.project) if is_odoo(under_test.project, base_paths) else Generic()


async def environment_for(
    context: CheckContext, under_test: TreeUnderTest, tool: CodingTool | None = None
) -> ProjectEnvironment:
    """The environment of a coder's containers, whose image has git."""
    image = under_test.project.image or (tool and tool.image) or ""  # for the coder alone: checks need no agent
    delta, plan = await planned(under_test)
    environment = await ProjectEnvironment.resolve(context, under_test, delta, plan, image)
    # Odoo's official image has no git.
    if plan.image and image and not await context.sandbox.has_git(environment):
        return await ProjectEnvironment.resolve(context, under_test, delta, plan, context.sandbox.limits.image)
    return environment


@alru_cache(maxsize=8, key=lambda it: (it.mirror.folder, it.base, it.tree, repr(it.project)))
async def planned(under_test: TreeUnderTest) -> tuple[Delta, Plan]:
    delta = await Delta.between(under_test.mirror, under_test.base, under_test.tree)
    return delta, await profile_of(under_test, delta.old.items).plan(under_test.project, delta)
