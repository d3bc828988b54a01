"""Starts a project's containers as a task does: with the limits, the network, the services and a clone."""

import shlex
from collections.abc import Hashable
from dataclasses import replace

from runners.config import presets
from runners.config.settings import CodingTool, Project
from runners.errors import Problem
from runners.evidence.planning import environment_for
from runners.evidence.profile import Plan
from runners.workspace.context import CheckContext, TreeUnderTest, quietly
from runners.workspace.environment import ProjectEnvironment


def kind_of(project: Project, plan: Plan) -> Hashable:
    """The same for projects whose containers start alike."""
    services = [repr(service.model_copy(update={"env": sorted(service.env)})) for service in project.services.values()]
    return project.image, plan.image, project.tool, bool(plan.setup), *services


async def start(context: CheckContext, under_test: TreeUnderTest, tool: CodingTool | None, runs_setup: bool) -> str:
    """The coder's container, and that of the checks if its image is another."""
    if not runs_setup:  # it stands for other projects too
        under_test = replace(under_test, project=under_test.project.model_copy(update={"extra_repos": {}}))
    coders = await environment_for(context, under_test, tool)
    checks = await ProjectEnvironment.resolve(context, under_test, coders.delta, coders.recipe)
    await _start(coders, tool, runs_setup)
    if checks.image_id != coders.image_id:
        await _start(checks, None, runs_setup)
    started = dict.fromkeys(
        [coders.image, checks.image, *(each.image for each in under_test.project.services.values())]
    )
    setup = ", and the setup works" if runs_setup and coders.recipe.setup else ""
    return f"started from {', '.join(started)}{setup}"


async def _start(environment: ProjectEnvironment, tool: CodingTool | None, runs_setup: bool) -> None:
    recipe = environment.recipe
    program = tool and ("claude" if tool.command == presets.CLAUDE_CODE else tool.command[0])
    environment.recipe = recipe if runs_setup else replace(recipe, setup=None, toolchains=())
    async with environment.workspace(environment.under_test.tree, quietly) as workspace:
        if workspace.setup_failure:
            raise Problem(workspace.setup_failure)
        if not program or (await workspace.bash(f"command -v -- {shlex.quote(program)}")).ok:
            return
    if recipe.setup and not runs_setup:  # which may be what installs the program
        environment.recipe = recipe
        await _start(environment, tool, runs_setup=True)
        return
    raise Problem(
        f"The image `{environment.image}` has no `{program}`.",
        "Install it in the project's `image`, or correct `tool` and its `command` in aval.toml.",
    )
