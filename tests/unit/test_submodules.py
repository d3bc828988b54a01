"""Which submodules are fetched. The one server is the test's own, on loopback."""

import base64
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest

from runners import outbound
from runners.config.settings import ExtraRepo
from runners.repos import addresses
from runners.repos.files import Delta
from runners.repos.origin import Origin
from runners.workspace import public, submodules
from tests.network.kit import certificates
from tests.support.projects import NOTES
from tests.support.repos import Repo, submodule


class GitHost(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers.get("Authorization")))
        if self.path.startswith("/private"):
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        if self.path.startswith("/moved"):
            return self.answer(302, {"Location": self.path.replace("moved", "lib")})
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_first = self.command == "GET"
        folder = self.server.folder / self.path.split("/")[1]
        command = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * is_first, folder]
        env = {"PATH": os.environ["PATH"], "GIT_PROTOCOL": "version=2"}
        kind = f"application/x-git-upload-pack-{'advertisement' if is_first else 'result'}"
        return self.answer(200, {"Content-Type": kind}, subprocess.check_output(command, input=request, env=env))

    do_POST = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """It is called git.test, which is looked up as loopback."""
    for name, content in zip(("root.pem", "site.pem"), certificates(["git.test"]), strict=True):
        (tmp_path / name).write_bytes(content)
    for name in outbound.PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tmp_path / "root.pem"))

    async def loopback(_):
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(public, "_addresses_of", loopback)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHost) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.folder, server.asked, server.url = tmp_path, [], f"https://git.test:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def public_host(host, monkeypatch):
    monkeypatch.setattr(public, "is_public", lambda _: True)
    return host


async def fetched(folder, files):
    repo = Repo(folder / "web.git", files)
    origin = Origin(ExtraRepo(repo=str(repo.path)), folder / "mirror", {})
    _, base = await origin.base()
    delta = await Delta.between(origin.mirror, base, await origin.mirror.tree_of(base))
    return await submodules.fetch(delta, origin.source.repo, [], folder / "submodules")


async def test_public_ones_are_fetched_at_their_pins_and_so_are_theirs(public_host, tmp_path):
    inner = Repo(tmp_path / "inner.git", NOTES).branches()["main"]
    lib = Repo(tmp_path / "lib.git", submodule("deep", "../inner.git", inner))
    pin = lib.branches()["main"]
    lib.commit({"later": "later"})
    found = await fetched(tmp_path, submodule("vendor/lib", f"{public_host.url}/lib.git", pin))
    assert (found.commits, found.not_fetched()) == ({"vendor/lib": pin, "vendor/lib/deep": inner}, [])


async def test_no_login_of_this_machine_is_sent(public_host, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("machine git.test login me password netrc\n")
    (tmp_path / ".gitconfig").write_text('[credential]\nhelper = "!echo username=me; echo password=helper; :"\n')
    header = f"Authorization: Basic {base64.b64encode(b'me:header').decode()}"
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}
    for name, value in (env | {"HOME": str(tmp_path), "GIT_ASKPASS": "echo"}).items():
        monkeypatch.setenv(name, value)
    address = f"{public_host.url}/private.git".replace("://", "://me:inline@")
    [line] = (await fetched(tmp_path, submodule("lib", address, "1" * 40))).not_fetched()
    assert "(lib)" in line and "`extra_repos`" in line
    assert {login for _, login in public_host.asked} == {None}


async def test_a_redirect_is_not_followed(public_host, tmp_path):
    pin = Repo(tmp_path / "lib.git", NOTES).branches()["main"]
    found = await fetched(tmp_path, submodule("lib", f"{public_host.url}/moved.git", pin))
    assert list(found.missing) == ["lib"] and len(public_host.asked) == 1


async def test_a_host_that_is_not_public_is_never_asked(host, tmp_path):
    found = await fetched(tmp_path, submodule("lib", f"{host.url}/lib.git", "1" * 40))
    assert "not on the public internet" in found.missing["lib"] and not host.asked


@pytest.mark.parametrize("address", ["{}/lib.git", "file://{}/lib.git", "../lib.git"])
async def test_a_local_path_is_not_fetched(address, tmp_path):
    pin = Repo(tmp_path / "lib.git", NOTES).branches()["main"]
    found = await fetched(tmp_path, submodule("lib", address.format(tmp_path), pin))
    assert not found.fetched and "`extra_repos`" in found.missing["lib"]


def test_which_addresses_are_public():
    closed = ["10.0.0.1", "169.254.0.1", "100.64.0.1", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "fd00::1"]
    assert not any(public.is_public(ip_address(each)) for each in closed)
    assert public.is_public(ip_address("93.184.215.14"))


def test_each_way_to_write_a_repository_leads_to_one_https_address():
    ways = ["git@git.test:a/b.git", "ssh://git@git.test:22/a/b.git", "git://git.test/a/b.git"]
    ways += [addresses.resolved("../b.git", each) for each in ("https://me@git.test/a/c", "git@git.test:a/c.git")]
    assert set(map(addresses.over_https, ways)) == {"https://git.test/a/b.git"}
    assert set(map(addresses.identity, ways)) == {addresses.identity("https://git.test/a/b/")}
    odd = ["ext::true", "ftp://git.test/a", "https://0x7f.1/a", "https://git.test/a?b", "https://a\\.git.test/a", "-x"]
    assert not any(map(addresses.over_https, odd))
