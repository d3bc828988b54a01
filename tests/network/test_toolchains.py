"""Toolchains, from a channel on loopback whose Go is a shell script."""

import asyncio
import hashlib
import io
import json
import struct
import tarfile
import zipfile
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runners import outbound
from runners.config.settings import Coders
from runners.errors import Problem
from runners.evidence.generic import detection
from runners.evidence.generic.versions import declared
from runners.repos.files import Delta
from runners.sandbox import conda, store
from runners.workspace import trust
from runners.workspace.context import quietly
from runners.workspace.environment import ProjectEnvironment, Recipe
from runners.workspace.fetching import Provider
from tests.network.test_company import company

__all__ = ["company"]

PLACEHOLDER = "/built" + "_here" * 20
PLATFORM = conda.Platform("x86_64", "2.36")


def tar_of(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, text in files.items():
            about = tarfile.TarInfo(name)
            about.size, about.mode, about.uid = len(text), 0o700, 1234
            tar.addfile(about, io.BytesIO(text.encode()))
    return buffer.getvalue()


def conda_of(files):
    """Its zstd frame is one block that is not compressed."""
    tar = tar_of(files)
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(tar)) + (len(tar) << 3 | 1).to_bytes(3, "little") + tar
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as outer:
        outer.writestr("pkg.tar.zst", frame)
    return buffer.getvalue()


def publish(folder):
    index = {"packages": {}, "packages.conda": {}}

    def add(name, version, build, files, depends=(), file_mode="text"):
        paths = [{"_path": path, "prefix_placeholder": PLACEHOLDER, "file_mode": file_mode} for path in files]
        files = files | {"info/paths.json": json.dumps({"paths": paths})}
        is_new = name == "go"
        content = conda_of(files) if is_new else tar_of(files, "w:bz2")
        file = f"{name}-{version}-{build}.{'conda' if is_new else 'tar.bz2'}"
        (folder / "noarch" / file).write_bytes(content)
        about = {"name": name, "version": version, "build": build, "build_number": 0, "depends": depends}
        index["packages.conda" if is_new else "packages"][file] = about | {
            "sha256": hashlib.sha256(content).hexdigest()
        }

    (folder / "noarch").mkdir(parents=True)
    add("_go_select", "1", "cgo", {"lib/strings": f"{PLACEHOLDER}/lib\0end"}, file_mode="binary")
    add("gcc_linux-64", "1", "0", {"bin/gcc": ""})
    for version in ("1.21.3", "1.22.1", "1.23.1"):
        add("go", version, "0", {"bin/go": f"#!/bin/sh\necho go{version} in {PLACEHOLDER}"}, ["gcc_linux-64"])
    add("go", "1.24.0", "0", {}, ["withdrawn"])
    (folder / "noarch/repodata.json").write_text(json.dumps(index))


@pytest.fixture
async def channel(tmp_path, monkeypatch):
    folder, asked = tmp_path / "channel", []
    publish(folder)

    async def serve(request):
        asked.append(request.path)
        file = folder / request.match_info["path"]
        return web.Response(body=file.read_bytes()) if file.is_file() else web.Response(status=404)

    app = web.Application()
    app.add_routes([web.get("/forge/{path:.*}", serve)])
    async with TestServer(app) as server:
        monkeypatch.setattr(conda, "CHANNEL", str(server.make_url("/forge")))
        yield SimpleNamespace(folder=folder, asked=asked, port=server.port)


@pytest.fixture
def stored(lab, channel):
    """Gives the versions in the store."""

    def volumes():
        return lab.engine.client.volumes.list(filters={"label": f"{store.CHANNEL}={conda.CHANNEL}"})

    lab.engine.limits = Coders()
    yield lambda: sorted(version for each in volumes() if (version := each.attrs["Labels"].get("version")))
    for volume in volumes():
        volume.remove()


async def environment_of(lab, files, language="Go", folders=("",), setup=None, **project):
    under_test = await lab.under_test(files, {}, **project)
    delta = await Delta.between(lab.mirror, under_test.base, under_test.tree)
    toolchains = [await declared(delta.old, folder, language) for folder in folders]
    recipe = Recipe(toolchains=toolchains, bins=["/workspace/first"], setup=setup)
    return await ProjectEnvironment.resolve(lab.context, under_test, delta, recipe)


async def why_missing(lab, files, language="Go", **project):
    environment = await environment_of(lab, files, language, **project)
    await Provider(lab.engine, environment, quietly).provide()
    return str(environment.missing_toolchain or "")


@pytest.mark.docker
async def test_a_toolchain_is_fetched_once_and_then_serves_offline_and_read_only(lab, channel, stored, monkeypatch):
    files = {"go.mod": "go 1.21", "old/.tool-versions": "\ufeffgolang 1.21.9\r\n"}
    assert await asyncio.gather(why_missing(lab, files), why_missing(lab, {"go.mod": "go 1.22"})) == ["", ""]
    assert await why_missing(lab, {".go-version": "1.21"}) == ""
    assert stored() == ["1.21.3", "1.23.1"]
    assert not any("gcc" in path for path in channel.asked)

    channel.asked.clear()
    await lab.engine.reap()
    lab.engine.limits = Coders(network="none")
    environment = await environment_of(lab, files, folders=("", "old"), setup="go > ~/made")
    first, nested = environment.toolchains
    async with environment.workspace(environment.under_test.tree, quietly) as workspace:
        script = f"cat ~/made; {nested.bin}/go; echo $GOTOOLCHAIN $PATH; grep {first.folder} /proc/mounts"
        made, old, variables, mount = (await workspace.bash(script)).text.splitlines()
        strings = (await workspace.bash(f"cat {first.folder}/lib/strings")).output
    assert (made, old) == ("go1.23.1 in /opt/aval/go-1.23.1", "go1.21.3 in /opt/aval/go-1.21.3")
    assert variables.startswith("local /workspace/first:")
    assert mount.split()[3].startswith("ro,")
    assert strings == b"/opt/aval/go-1.23.1/lib".ljust(len(f"{PLACEHOLDER}/lib"), b"\0") + b"\0end"
    assert (workspace.setup_failure, channel.asked) == (None, [])

    lab.engine.limits = Coders()
    monkeypatch.setattr(store, "MAX_TOOLCHAINS", 2)
    await why_missing(lab, files)
    await why_missing(lab, {".go-version": "1.22"})
    assert stored() == ["1.22.1", "1.23.1"]


@pytest.mark.docker
async def test_what_cannot_be_had_is_told_with_its_next_step(lab, channel, stored, tmp_path):
    assert await why_missing(lab, {"go.mod": "go 1.99"}) == (
        "`go.mod` asks for Go `>=1.99`, which the image lacks, and conda-forge has no such release that Aval can use. "
        "Ask for another version in `go.mod`, or name an `image` that has it in aval.toml."
    )
    assert "only ordinary releases" in await why_missing(lab, {"rust-toolchain": "nightly"}, "Rust")
    (channel.folder / "noarch/go-1.23.1-0.conda").write_bytes(b"altered")
    assert "checksum" in await why_missing(lab, {"go.mod": "go 1.21"})
    assert stored() == []

    channel.asked.clear()
    assert await why_missing(lab, {"go.mod": "go 1.21"}, image="aval-coder") == ""
    assert await why_missing(lab, {".nvmrc": "18"}, "Node") == ""
    lab.engine.limits = Coders(network="none")
    assert await why_missing(lab, {".python-version": "3.11.99"}, "Python") == ""
    environment = await environment_of(lab, {"go.mod": "go 1.21"}, setup="echo made > ~/made")
    async with environment.workspace(environment.under_test.tree, quietly) as workspace:
        assert (await workspace.bash("cat ~/made")).text == "made\n"
    assert "`coders.network" in workspace.setup_failure
    assert (list(tmp_path.glob("setups/*")), channel.asked) == ([], [])


@pytest.mark.docker
async def test_only_what_the_base_asks_for_is_fetched_for_a_fork(lab, stored):
    async def why_missing_for(change):
        under_test = trust.from_fork(await lab.under_test({"go.mod": "go 1.21", ".go-version": "1.21"}, change))
        delta = await Delta.between(lab.mirror, under_test.base, under_test.tree)
        plan = await detection.plan(under_test.project, delta)
        environment = await ProjectEnvironment.resolve(lab.context, under_test, delta, plan)
        await Provider(lab.engine, environment, quietly).provide()
        return str(environment.missing_toolchain or "")

    assert "only a fork asks for" in await why_missing_for({".go-version": "1.22", "main.go": "package main"})
    assert (await why_missing_for({"main.go": "package main"}), stored()) == ("", ["1.21.3"])


@pytest.mark.docker
async def test_a_toolchain_is_not_used_until_it_is_whole(lab, stored):
    shelf = store.Store(lab.engine)
    with pytest.raises(Problem, match="Cut short"):
        async with shelf.filling(store.Stored(f"aval-{lab.engine.labels['aval.worker']}", {"version": "1"}), "/a", "a"):
            assert (stored(), await shelf.whole()) == (["1"], [])
            raise Problem("Cut short.")
    assert stored() == []


async def test_downloads_use_the_companys_proxy_and_authority(channel, company, tmp_path, monkeypatch):
    company.ports["forge"] = channel.port
    monkeypatch.setattr(conda, "CHANNEL", "https://forge.test/forge")
    outbound.adopt(company.env(), None, tmp_path)
    with pytest.raises(Problem, match="ca_bundle"):
        await conda.Channel(PLATFORM, tmp_path).versions("go")

    outbound.adopt(company.env(), company.ca_bundle, tmp_path)
    source = conda.Channel(PLATFORM, tmp_path)
    [file] = await source.download(await source.solve(["go 1.21.*"]))
    assert file.read_bytes() == (channel.folder / "noarch/go-1.21.3-0.conda").read_bytes()
