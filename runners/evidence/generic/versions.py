"""Reads which version of a language a tree declares. Only numbers come of it: never an address or a package's name."""

import contextlib
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from runners.evidence.generic import ranges
from runners.repos.files import Files
from runners.workspace.toolchains import Toolchain

# In each language, the first file that says something counts.
PIN_FILES = {
    "Python": (".python-version", ".tool-versions", "Pipfile"),
    "Node": (".nvmrc", ".node-version", ".tool-versions"),
    "Go": (".go-version", ".tool-versions"),
    "Rust": ("rust-toolchain", "rust-toolchain.toml", ".tool-versions"),
}
MANIFESTS = {
    "Python": ("pyproject.toml", "setup.cfg", "setup.py"),
    "Node": ("package.json",),
    "Go": ("go.work", "go.mod"),
    "Rust": ("Cargo.toml",),
}
TOOL_NAMES = {"Python": "python", "Node": "nodejs|node", "Go": "golang|go", "Rust": "rust"}
NUMBER = r"\d{1,9}(?:\.\d{1,9}){0,2}"
# Perhaps with a platform, or with the name of one of pyenv's environments.
RELEASE = re.compile(rf"(?:v|go|c?python[-@]?)?({NUMBER})(?:\.[x*]|/envs/.*|-(?:x86_64|aarch64|linux|macos)-[\w-]+)?")
NO_RELEASE = re.compile(r"(v|go|c?python[-@]?)?\d+\.\d|nightly|beta|pypy|graalpy|jython|ironpython|pyston|iojs")
NODE_LTS = "argon boron carbon dubnium erbium fermium gallium hydrogen iron jod krypton lithium"
NODE_NAMES = {f"lts/{name}": str(4 + 2 * place) for place, name in enumerate(NODE_LTS.split())}


async def declared(files: Files, folder: str, language: str) -> Toolchain:
    """The nearest declaration from the folder up to the root, or else any version."""
    while True:
        paths = [posixpath.join(folder, name) for name in (*PIN_FILES[language], *MANIFESTS[language])]
        texts = {path: await files.text(path) for path in paths if path in files}
        if found := _in_one_folder(language, texts):
            return found
        if not folder.strip("/"):
            return Toolchain(language)
        folder = posixpath.dirname(folder)


def _in_one_folder(language: str, texts: Mapping[str, str]) -> Toolchain | None:
    """A pin counts unless the manifest rules it out, since then nothing would install."""
    pins: list[Toolchain] = []
    allowed: list[Toolchain] = []
    for path, text in texts.items():
        with contextlib.suppress(ValueError, RecursionError):  # a damaged file declares nothing
            if posixpath.basename(path) in MANIFESTS[language]:
                allowed += _ranges(language, path, text)
            else:
                pins += filter(None, (_pin(language, path, word) for word in _pinned(language, path, text)))
    for pin in pins:
        if not allowed or not pin.versions:
            return pin
        if any(map(allowed[0].allows, _examples(pin))):
            both = tuple(f"{pin.versions[0]},{each}".strip(",") for each in allowed[0].versions)
            return replace(pin, versions=both)
    return allowed[0] if allowed else None


def _examples(pin: Toolchain) -> list[Version]:
    series = pin.versions[0].strip("=>.*")
    return [Version(pin.pin)] if pin.pin else [Version(f"{series}.{number}") for number in range(100)]


def _pinned(language: str, path: str, text: str) -> list[str]:
    name = posixpath.basename(path)
    if name == "Pipfile":
        return _strings(tomllib.loads, text, "requires.python_full_version", "requires.python_version")
    if name.startswith("rust-toolchain") and "=" in text:
        return _strings(tomllib.loads, text, "toolchain.channel")
    text = re.sub(r"#.*", "", text)
    if name == ".tool-versions":
        text = " ".join(re.findall(rf"(?m)^[ \t]*(?:{TOOL_NAMES[language]})[ \t](.*)", text))
    return text.split()[:20]


def _pin(language: str, path: str, word: str) -> Toolchain | None:
    """None for a word that names no version, such as `system`."""
    toolchain = Toolchain(language, file=path, written=_shown(word))
    word = word.lower()
    if language == "Node":
        if word in ("node", "stable", "latest", "current"):
            return replace(toolchain, versions=(f">={_newest_lts()}",))
        word = str(_newest_lts()) if word in ("lts", "lts/*") else NODE_NAMES.get(word, word)
    if found := RELEASE.fullmatch(word):
        numbers = found[1].split(".")
        return replace(toolchain, versions=(f"=={'.'.join(numbers[:2])}.*",), pin=found[1] if numbers[2:] else "")
    return replace(toolchain, versions=()) if NO_RELEASE.match(word) else None


def _newest_lts() -> int:
    """Node 26 gets long-term support at the end of October 2026, and the next one each year after."""
    return (date.today() - timedelta(days=304)).year - 2000


def _ranges(language: str, path: str, text: str) -> Iterator[Toolchain]:
    for written, as_specifiers in _required(posixpath.basename(path), text):
        if language == "Node" and re.fullmatch(r"[=v]*\d+\.\d+\.\d+", written):
            yield from filter(None, [_pin(language, path, written.lstrip("="))])
        else:
            yield Toolchain(language, as_specifiers(written), file=path, written=_shown(written))


def _required(name: str, text: str) -> list[tuple[str, Callable[[str], tuple[str, ...]]]]:
    """Each range that a manifest has, and what reads it."""
    match name:
        case "pyproject.toml":
            standard = _strings(tomllib.loads, text, "project.requires-python")
            poetry = _strings(tomllib.loads, text, "tool.poetry.dependencies.python")
            return [(each, _as_pips) for each in standard] or [(each, ranges.as_specifiers) for each in poetry]
        case "setup.cfg":
            return [(each, _as_pips) for each in re.findall(r"(?m)^python[_-]requires *[=:]\s*([^#;\r\n]+)", text)]
        case "setup.py":
            code = re.sub(r"#.*", "", text)
            return [(each, _as_pips) for each in re.findall(r"""python_requires["']?\s*[=:]\s*["']([^"']+)""", code)]
        case "package.json":
            return [(each, ranges.as_specifiers) for each in _strings(json.loads, text, "engines.node")]
        case "Cargo.toml":
            minimums = _strings(tomllib.loads, text, "package.rust-version", "workspace.package.rust-version")
        case _:
            minimums = re.findall(rf"(?m)^[ \t]*(?:go[ \t]+|toolchain[ \t]+go)({NUMBER})", text)
    return [(f">={max(map(Version, minimums))}", _as_pips)] if minimums else []


def _as_pips(written: str) -> tuple[str, ...]:
    """Old projects write `>=3.6.*`, which pip once took."""
    if "===" in written:
        raise ValueError(written)  # any text may follow it
    return (str(SpecifierSet(re.sub(r"([<>]=? ?[\d.]{1,20})\.\*", r"\1", written))),)


def _strings(parse: Callable[[str], Any], text: str, *dotted_keys: str) -> list[str]:
    document = parse(text)
    found = []
    for keys in dotted_keys:
        value = document
        for key in keys.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            found.append(value.strip())
    return found


def _shown(written: str) -> str:
    return re.sub(r"[^\w.,*/<>=!~^|+@ -]", "", written).strip()[:60]
