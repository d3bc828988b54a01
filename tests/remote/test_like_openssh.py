"""Aval and the real `ssh` are given the same key and known_hosts, which `ssh-keygen` made, and must agree."""

import shutil
import subprocess
from pathlib import Path

import pytest

from runners.errors import Problem
from runners.remote.ssh import log_in
from tests.remote.kit import Host

pytestmark = pytest.mark.docker

SET_UP = """
set -e; mkdir /tmp/keys; cd /tmp/keys
for name in authority stranger user; do ssh-keygen -q -t ed25519 -N '' -f $name; done
for name in ecdsa stale; do ssh-keygen -q -t ecdsa -N '' -f $name; done
sign() { file=$1; shift; ssh-keygen -q -I test "$@" user.pub; mv user-cert.pub $file; }
sign valid -s authority -n deploy
sign expired -s authority -n deploy -V 20200101:20200102
sign foreign -s stranger -n deploy
ssh-keygen -y -f /run/sample/host_key >host.pub
ssh-keygen -q -I test -s authority -h -n 127.0.0.1 host.pub
printf '%s /tmp/keys/%s\\n' TrustedUserCAKeys authority.pub HostCertificate host-cert.pub HostKey ecdsa \\
    >/etc/ssh/sshd_config.d/zz.conf
kill -HUP $(cat /run/sshd.pid)
"""
SSH = "ssh -F none -o BatchMode=yes -o StrictHostKeyChecking=yes -o IdentitiesOnly=yes -o IdentityAgent=none"
SSH += " -o GlobalKnownHostsFile=none -o UpdateHostKeys=no -o KexAlgorithms=curve25519-sha256"
GOOD = "{here} {host}\n"
LOGS_IN = ""
KNOWN_HOSTS = {
    "one-word\n@typo * {host}\n|1|broken {host}\n|2|a|b {host}\na/b {host}\n{here} ssh-ed25519 AAAA\n" + GOOD: LOGS_IN,
    "# caf\udce9\r\n\r\n \t{here}\t{host} Jos\udce9's\r\n": LOGS_IN,
    "\ufeff# saved by Notepad\n" + GOOD: LOGS_IN,
    "{hashed}": LOGS_IN,
    "web1,[127.0.0.?]:* {host}": LOGS_IN,
    "@cert-authority * {stranger}\n127.0.0.1 {host}": LOGS_IN,
    "{here} {stale}\n{here} {stranger}\n" + GOOD: LOGS_IN,
    "{here} {ecdsa}": LOGS_IN,
    "@cert-authority {here} {authority}": LOGS_IN,
    "@cert-authority * {stranger}": "no valid certificate",
    "@cert-authority * {authority}\n@revoked * {authority}": "no valid certificate",
    "@cert-authority * {authority}\n@revoked * {host}": "is revoked",
    "bad\n@revoked * {host}\n" + GOOD: "is revoked",
    "@revoked * {host-cert}\n" + GOOD: "is revoked",
    "{here} {stale}\n127.0.0.1 {ecdsa}": "has changed",
    "#{here} {host}\n[127.0.0.1]:1 {host}\nother, {host}\n*,!*127.0.0.1* {host}\n@typo * {host}": "is unknown",
}


@pytest.fixture(scope="module")
async def keys(host: Host) -> dict[str, str]:
    """The text of each file that the set-up made."""
    host.root(SET_UP)
    await host.until("ssh-keyscan -c 127.0.0.1 2>/dev/null | grep -q cert")
    return {name: host.root(f"cat /tmp/keys/{name}") + "\n" for name in host.root("ls /tmp/keys").split()}


async def refusal(host: Host, key_file: Path, known: Path) -> str:
    """What Aval says, or nothing if it logs in. `ssh` must log in just as often."""
    options = ["-i", str(key_file), "-o", f"UserKnownHostsFile={known}", "-p", str(host.sample.port)]
    ssh = subprocess.run([*SSH.split(), *options, "deploy@127.0.0.1", "true"], capture_output=True)
    said = LOGS_IN
    try:
        (await log_in("web1", host.settings(host_key=None, known_hosts=known), key_file)).close()
    except Problem as problem:
        said = str(problem)
    assert bool(said) == bool(ssh.returncode), (known.read_bytes(), said, ssh.stderr)
    return said


@pytest.mark.parametrize(("template", "expected"), KNOWN_HOSTS.items(), ids=range(len(KNOWN_HOSTS)))
async def test_known_hosts(host: Host, keys: dict[str, str], tmp_path: Path, template: str, expected: str) -> None:
    fields = {name.removesuffix(".pub"): text.strip() for name, text in keys.items() if name.endswith(".pub")}
    fields["here"] = f"[127.0.0.1]:{host.sample.port}"
    if "hashed" in template:
        line = GOOD.format_map(fields)
        fields["hashed"] = host.root(f"cd /tmp; echo '{line}' >known; ssh-keygen -Hf known &>/dev/null; cat known")
    known = tmp_path / "known_hosts"
    known.write_bytes(template.format_map(fields).encode(errors="surrogateescape"))
    said = await refusal(host, host.sample.key_file, known)
    assert expected in said and bool(said) == bool(expected)


async def test_the_certificate_beside_a_key_is_offered(host: Host, keys: dict[str, str], tmp_path: Path) -> None:
    key_file, certificate, known = tmp_path / "id.key", tmp_path / "id.key-cert.pub", tmp_path / "known_hosts"
    known.write_text(f"* {keys['host.pub']}")
    key_file.touch(0o600)
    key_file.write_text(keys["user"])
    certificate.write_text(keys["valid"])
    assert await refusal(host, key_file, known) == LOGS_IN
    for name, cause in (("expired", "expired"), ("foreign", "TrustedUserCAKeys"), ("host-cert.pub", "for that key")):
        certificate.write_text(keys[name])
        assert cause in await refusal(host, key_file, known)

    shutil.copyfile(host.sample.key_file, key_file)  # which the account takes by itself
    for useless in (keys["valid"], "no certificate"):
        certificate.write_text(useless)
        assert await refusal(host, key_file, known) == LOGS_IN
