import pytest

from runners.coding import module_paths, prompts
from runners.coding.paths import PathPolicy
from runners.config.settings import Project
from runners.repos.mirror import Mirror
from runners.teams.masking import Masker
from runners.workspace.checkout import Change
from tests.support.repos import Repo

BASE = {
    "addons/shop/__manifest__.py": '{"name": "Shop", "version": "17.0.1.0.0"}',
    "addons/shop/models/cart.py": "#!/usr/bin/env python\n",
    "scripts/deploy.py": "",
    "README.md": "",
}
PNG = b"\x89PNG\0"


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return Mirror(Repo(tmp_path_factory.mktemp("odoo") / "r.git", BASE).path)


async def refusals(mirror, changes, **settings):
    changes = [each if isinstance(each, Change) else Change(each, "100644", each.encode()) for each in changes]
    policy = PathPolicy(Project(repo="x", **settings), Masker(), [PNG], odoo=True)
    return {each.path: each.reason for each in (await policy.screen(changes, mirror, "main"))[1]}


@pytest.mark.parametrize(
    "changes",
    [
        ["addons/shop/views/cart.xml", "addons/shop/i18n/fr.po", "addons/shop/readme/USAGE.md"],
        ["addons/shop/wizard/setup.py", "addons/shop/static/src/cart.scss"],
        ["addons/shop/data/init.sql", "addons/shop/tests/data/order.eml", "addons/shop/static/src/scripts/a.js"],
        ["addons/stock_tags/models/tag.py", "addons/stock_tags/__manifest__.py"],
        [Change("addons/shop/models/cart.py", "100644", b"#!/usr/bin/env python\nx = 1\n")],
        [Change("addons/shop/static/description/icon.png", "100644", PNG)],
        [Change("addons/shop/__manifest__.py", None), Change("addons/shop/models/cart.py", None)],
    ],
)
async def test_module_files_are_accepted(mirror, changes):
    assert await refusals(mirror, changes) == {}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (["README.md"], "not inside an Odoo module"),
        (["addons/orphan/models/tag.py"], "not inside an Odoo module"),
        ([Change("scripts/deploy.py", None)], "not inside an Odoo module"),
        (["scripts/__manifest__.py", "scripts/deploy.py"], "a folder of its own"),
        (["addons/__manifest__.py", "addons/run.py"], "a folder of its own"),
        (["my-module/__manifest__.py"], "letters, digits and underscores"),
        (["3d_print/__manifest__.py", "3d_print/models/a.py"], "cannot begin with a digit"),
        (["addons/shop/tests/conftest.py", "addons/shop/eslint.config.js"], "build files and scripts"),
        (["addons/shop/scripts/deploy.py"], "build files and scripts"),
        (["tool.py"], "`allow_paths` or `profile`"),
        ([".github/workflows/ci.yml"], "CI files"),
        (["addons/shop/.gitignore"], "no hidden files"),
        (["addons/shop/setup.py", "addons/shop/pyproject.toml", "addons/shop/run.sh"], "build files and scripts"),
        (["addons/shop/requirements.txt", "addons/shop/static/package.json"], "build files and scripts"),
        ([Change("addons/shop/run.py", "100755", b"")], "build files and scripts"),
        ([Change("addons/shop/run.py", "100644", b"#!/usr/bin/python")], "build files and scripts"),
        (["addons/shop/lib.so"], ".so is not a known extension"),
        (["addons/shop/NOTES"], "no extension"),
        ([Change("addons/shop/static/description/icon.png", "100644", b"\0other")], "binary"),
    ],
)
async def test_everything_else_is_refused_with_its_reason(mirror, changes, reason):
    refused = await refusals(mirror, changes)
    assert len(refused) == len(changes)
    assert all(reason in each for each in refused.values()), refused


async def test_a_module_that_loses_its_manifest_takes_no_new_file(mirror):
    changes = [Change("addons/shop/__manifest__.py", None), "addons/shop/tool.py"]
    assert list(await refusals(mirror, changes)) == ["addons/shop/tool.py"]


async def test_a_repository_that_is_one_module_takes_that_modules_files(tmp_path):
    mirror = Mirror(Repo(tmp_path / "r.git", {"__manifest__.py": '{"name": "Shop"}', "models/cart.py": ""}).path)
    own = ["__manifest__.py", "README.md", "models/cart.py", "wizard/setup.py"]
    others = ["setup.py", "scripts/deploy.py", ".github/workflows/ci.yml"]
    assert list(await refusals(mirror, own + others)) == others
    assert [path for path in own if module_paths.refusal_of_place(path, ["__manifest__.py"])] == []

    briefing = await prompts.briefing(mirror, "main", "main", "modify", "add tags", Masker(), Project(repo="x"))
    assert all(each in briefing for each in ("itself one module", "Odoo 19 is assumed", "`odoo_version` sets it"))


async def test_the_configuration_can_allow_more(mirror):
    assert await refusals(mirror, ["requirements.txt", "docs/a.adoc"], allow_paths=["requirements.txt", "docs/"]) == {}


@pytest.mark.parametrize(
    ("settings", "told", "not_told"),
    [
        ({}, ["Odoo 17", "`<tree>`, and", "condition names", "goes in addons/", "whole module"], ["models.Constraint"]),
        ({"odoo_version": "19.0"}, ["Odoo 19", "`<list>`", "models.Constraint"], ["`<tree>`, and"]),
        ({}, ["no `attrs`", "ondelete"], ["assumed"]),
        ({"profile": "generic"}, [], ["Odoo"]),
    ],
)
async def test_the_coder_is_told_the_conventions_of_the_series(mirror, settings, told, not_told):
    project = Project(repo="x", **settings)
    briefing = await prompts.briefing(mirror, "main", "main", "generate", "add tags", Masker(), project)
    assert [text for text in told + not_told if text in briefing] == told


def test_a_stored_change_can_be_judged_again_by_its_paths_alone():
    changes = [Change(path, "100644") for path in ("README.md", "scripts/deploy.py", "addons/shop/a.py", ".travis.yml")]
    refused = PathPolicy(Project(repo="x"), Masker(), odoo=True).refusals_by_path(changes, BASE)
    assert sorted(refused) == [".travis.yml", "README.md", "scripts/deploy.py"]
