"""Reads a known_hosts file by OpenSSH's rules: a line that cannot be understood is passed over."""

import base64
import codecs
import hmac
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

import asyncssh

PLAIN = ""
AUTHORITY = "@cert-authority"
REVOKED = "@revoked"
HASHED = "|1|"
USUAL_PORT = 22


class Trust(NamedTuple):
    """What is known of one host, in the order in which asyncssh takes it."""

    keys: list[asyncssh.SSHKey]
    authorities: list[asyncssh.SSHKey]
    revoked: list[asyncssh.SSHKey]


class Entry(NamedTuple):
    marker: str
    hosts: str
    key: str


def entries_in(content: bytes) -> Iterator[Entry]:
    for line in content.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        words = [word.decode(errors="replace") for word in line.split()]
        marker = words.pop(0) if words and words[0].startswith("@") else PLAIN
        if len(words) >= 3 and not words[0].startswith("#"):
            yield Entry(marker, words[0], f"{words[1]} {words[2]}")


def trust_in(entries: list[Entry], host: str, address: str, port: int) -> Trust:
    """The most exact name that has keys decides. A key that is revoked under any of the names is revoked."""
    names = []
    for name in dict.fromkeys(filter(None, [host.lower(), address])):
        names += [name] if port == USUAL_PORT else [f"[{name}]:{port}", name]
    trust = Trust([], [], [])
    for name in names:
        found = [entry for entry in entries if _is_about(entry.hosts, name)]
        if not trust.keys:
            trust.keys.extend(sorted(_keys(found, PLAIN), key=_preference))
        if not trust.authorities:
            trust.authorities.extend(_keys(found, AUTHORITY))
        trust.revoked.extend(_keys(found, REVOKED))
    return trust


def _is_about(hosts: str, name: str) -> bool:
    if hosts.startswith(HASHED):
        return _is_hash_of(hosts, name)
    matching = [pattern for pattern in hosts.lower().split(",") if _matches(pattern.removeprefix("!"), name)]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _is_hash_of(hashed: str, name: str) -> bool:
    with suppress(ValueError):
        salt, digest = map(base64.b64decode, hashed.removeprefix(HASHED).split("|"))
        return hmac.digest(salt, name.encode(), "sha1") == digest
    return False


def _matches(pattern: str, name: str) -> bool:
    if "*" in pattern or "?" in pattern:
        return fnmatchcase(name, pattern.replace("[", "[[]"))
    return pattern == name


def _keys(entries: Iterable[Entry], marker: str) -> Iterator[asyncssh.SSHKey]:
    for entry in entries:
        if entry.marker == marker:
            with suppress(ValueError):
                yield asyncssh.import_public_key(entry.key)
        if entry.marker == marker == REVOKED:  # to revoke a certificate is to revoke its key
            with suppress(ValueError):
                yield asyncssh.import_certificate(entry.key).key


def _preference(key: asyncssh.SSHKey) -> tuple[bool, bool]:
    """A host shows the first kind of key that it is asked for. OpenSSH asks for Ed25519 first, and RSA last."""
    kind = key.get_algorithm()
    return kind != "ssh-ed25519", kind == "ssh-rsa"
