"""A container that is ready for a project's commands."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runners.coding.workspace import Workspace
from runners.evidence.subject import Bench, Progress, Subject, quietly


@asynccontextmanager
async def prepared(bench: Bench, subject: Subject, report_progress: Progress = quietly) -> AsyncIterator[Workspace]:
    project = subject.project
    env = project.env | {name: bench.env[name] for name in project.secrets if name in bench.env}
    async with bench.engine.container(project.image or bench.engine.limits.image, subject.team) as container:
        workspace = Workspace(container.executor, env)
        await workspace.clone(subject.mirror, subject.base, subject.tree)
        yield workspace
