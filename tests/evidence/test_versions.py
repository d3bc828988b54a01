"""Which versions a tree declares, and which release is taken for them."""

import json

import pytest
from packaging.version import Version

from runners.evidence.generic.versions import declared
from runners.workspace.toolchains import Toolchain

OFFERED = {
    "Python": "2.7.18 3.7.12 3.8.20 3.9.1 3.9.23 3.10.9 3.11.9 3.12.1 3.12.5 3.12.9 3.13.2 3.14.0 3.15.0rc2",
    "Node": "14.20.1 16.20.2 18.20.5 19.1.0 20.9.0 20.12.2 21.1.0 22.3.0 22.9.0 25.2.1",
    "Go": "1.20.14 1.22.3 1.22.12 1.26.3",
    "Rust": "1.70.0 1.75.0 1.77.0 1.77.2 1.96.0",
}
IN_IMAGE = {"Python": Version("3.11.2"), "Node": Version("18.19.0")}


class Texts(dict):
    async def text(self, path):
        return self[path]


async def taken(language, files, folder=""):
    toolchain = await declared(Texts(files), folder, language)
    if toolchain.is_met_by(IN_IMAGE.get(language)):
        return "image"
    version = toolchain.choice(map(Version, OFFERED[language].split()), IN_IMAGE.get(language))
    return version and str(version)


def requires(versions):
    return {"pyproject.toml": f'[project]\nrequires-python = "{versions}"\n'}


def engines(versions):
    return {"package.json": json.dumps({"engines": {"node": versions}})}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "image"),
        (requires(">=3.8"), "image"),
        (requires(">=3.12"), "3.12.9"),
        (requires(">= 3.12.*, != 3.12.*"), "3.13.2"),
        (requires(">=3.7,<3.11"), "3.10.9"),
        (requires("~=3.9.0"), "3.9.23"),
        (requires(">=3.15.0rc1"), None),
        (requires("<3.8"), None),
        (requires("https://example.test/python"), "image"),
        ({"pyproject.toml": "[project"}, "image"),
        ({"pyproject.toml": "project = 3"}, "image"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.13"'}, "3.13.2"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "~2.7 || >=3.8, <3.10"'}, "3.9.23"),
        ({"setup.cfg": "[options]\r\npython_requires = >=3.13  # why\r\n"}, "3.13.2"),
        ({"setup.py": "# python_requires='>=3.14'\nsetup(python_requires='>=3.13')"}, "3.13.2"),
        ({"Pipfile": '[requires]\npython_version = "3.9"'}, "3.9.23"),
        ({".python-version": "# ours\r\n3.12\r\npypy3.10\r\n"}, "3.12.9"),
        ({".python-version": "3.11"}, "image"),
        ({".python-version": "3.11.9"}, "3.11.9"),
        ({".python-version": "3.12.4"}, "3.12.5"),
        ({".python-version": "3.9.1/envs/shop"}, "3.9.1"),
        ({".python-version": "system"}, "image"),
        ({".python-version": "other::python"}, "image"),
        ({".python-version": "3.12[channel=other]"}, None),
        ({".python-version": "3.13t"}, None),
        ({".python-version": "pypy3.10"}, None),
        ({".python-version": "3.7"}, None),
        ({".python-version": "3.13"} | requires(">=3.9"), "3.13.2"),
        ({".python-version": "3.9"} | requires(">=3.12"), "3.12.9"),
        ({".tool-versions": "nodejs 20.9.0\npython 3.10.9 3.9.1 # both\n"}, "3.10.9"),
    ],
)
async def test_python(files, expected):
    assert await taken("Python", files) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": "[]"}, "image"),
        (engines("*"), "image"),
        (engines(""), "image"),
        (engines("^16.14 || >= v18"), "image"),
        (engines("16 - 18"), "image"),
        (engines("<=18"), "image"),
        (engines("whichever"), "image"),
        (engines(">18"), "20.12.2"),
        (engines("^18.20.0 || ^20.10.0"), "18.20.5"),
        (engines(">=21.0.0-0"), "22.9.0"),
        (engines("21.x"), "21.1.0"),
        (engines("~22.3"), "22.3.0"),
        (engines(">=14 <17"), "16.20.2"),
        (engines("20.9.1"), "20.9.0"),
        (engines(">=99"), None),
        ({".nvmrc": "v20\r\n"}, "20.12.2"),
        ({".nvmrc": "lts/Iron # for now"}, "20.12.2"),
        ({".node-version": "22.3.0"} | engines(">=18"), "22.3.0"),
        ({".tool-versions": "nodejs 16.20.2"}, "16.20.2"),
    ],
)
async def test_node(files, expected):
    assert await taken("Node", files) == expected


@pytest.mark.parametrize("name", ["lts/*", "node"])
async def test_a_name_for_the_newest_node_is_not_met_by_an_old_one(name):
    toolchain = await declared(Texts({".nvmrc": name}), "", "Node")
    assert toolchain.choice([Version(f"{major}.1.0") for major in range(18, 99)], IN_IMAGE["Node"]).major >= 25


@pytest.mark.parametrize(
    ("language", "files", "expected"),
    [
        ("Go", {"go.mod": "module a\r\n\r\ngo 1.21 // at least\r\n"}, "1.26.3"),
        ("Go", {"go.mod": "go 1.21\ntoolchain go1.27.1\n"}, None),
        ("Go", {"go.work": "go 1.27rc1\n", "go.mod": "go 1.21\n"}, None),
        ("Go", {"go.mod": "go 1.22.0\n", ".tool-versions": "golang 1.22.4"}, "1.22.3"),
        ("Rust", {"Cargo.toml": '[package]\nrust-version = "1.70"'}, "1.96.0"),
        ("Rust", {"Cargo.toml": '[workspace.package]\nrust-version = "1.97"'}, None),
        ("Rust", {"rust-toolchain": "1.77\n"}, "1.77.2"),
        ("Rust", {"rust-toolchain": '[toolchain]\nchannel = "1.75.0-x86_64-unknown-linux-gnu"'}, "1.75.0"),
        ("Rust", {"rust-toolchain.toml": '[toolchain]\nchannel = "stable"'}, "1.96.0"),
        ("Rust", {"rust-toolchain.toml": '[toolchain]\npath = "/workspace/rust"'}, "1.96.0"),
        ("Rust", {"rust-toolchain.toml": '[toolchain]\nchannel = "nightly-2025-01-01"'}, None),
    ],
)
async def test_go_and_rust(language, files, expected):
    assert await taken(language, files) == expected


async def test_the_nearest_declaration_wins():
    files = {".python-version": "3.9", "a/.python-version": "3.13", "a/b/pyproject.toml": "", "c/setup.py": ""}
    assert [await taken("Python", files, folder) for folder in ("", "a/b", "c")] == ["3.9.23", "3.13.2", "3.9.23"]
    assert await declared(Texts(files), "a/b", "Go") == Toolchain("Go")
