import secrets
import textwrap
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from runners.config.settings import Coders, Project
from runners.evidence.ladder import climb
from runners.repos.mirror import FILE, Item, Mirror
from runners.teams.masking import Masker
from runners.workspace.containers import ContainerSandbox
from runners.workspace.context import CheckContext, TreeUnderTest

LONG_AGO = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")


class CountingEngine(ContainerSandbox):
    started = 0

    @asynccontextmanager
    async def container(self, *arguments, **options):
        self.started += 1
        async with super().container(*arguments, **options) as container:
            yield container


class Lab:
    """Makes a base and a change out of dictionaries of files, and climbs the ladder on them."""

    def __init__(self, folder):
        self.mirror = Mirror(folder / "mirror")
        self.engine = CountingEngine(Coders(network="none"), f"test-{secrets.token_hex(4)}")
        self.context = CheckContext(self.engine, Masker(), {}, folder, None)

    def use(self, **parts):
        self.context = replace(self.context, **parts)

    async def tree(self, on, files):
        """Each file is a text, bytes, an Item, or None to delete it."""
        contents = {path: textwrap.dedent(text).encode() for path, text in files.items() if isinstance(text, str)}
        contents |= {path: content for path, content in files.items() if isinstance(content, bytes)}
        oids = await self.mirror.store(contents.values()) if contents else []
        stored = {path: Item(FILE, oid) for path, oid in zip(contents, oids, strict=True)}
        return await self.mirror.build(on, files | stored)

    async def under_test(self, base, change, is_fix=False, team="shop", **project):
        await self.mirror.create()
        commit = await self.mirror.commit(await self.tree("", base), "", "Base", LONG_AGO) if base else ""
        tree = await self.tree(commit, change)
        return TreeUnderTest(team, "web", Project(repo="/unused", **project), self.mirror, commit, tree, is_fix)

    async def climb(self, base, change, up_to=5, **options):
        return await climb(self.context, await self.under_test(base, change, **options), up_to=up_to)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def db(db, lab):
    lab.use(db=db)
    return db
