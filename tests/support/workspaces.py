from contextlib import asynccontextmanager

from runners.evidence.planning import environment_for
from runners.workspace.context import quietly


@asynccontextmanager
async def prepared(context, under_test):
    """A fresh container with the tree under test, as a coder would get it."""
    environment = await environment_for(context, under_test)
    async with environment.workspace(under_test.tree, quietly) as workspace:
        await workspace.check_out(under_test.mirror, under_test.base, under_test.tree)
        yield workspace
