"""The relative links in prose that a change adds with nothing behind them, or breaks."""

import posixpath
import re
from enum import IntEnum
from functools import cached_property
from urllib.parse import unquote

from runners.evidence.generic.markup import links
from runners.evidence.generic.prose import ASCIIDOC, MARKDOWN, PICTURES, RESTRUCTURED, is_prose
from runners.evidence.generic.references import Modules, joined
from runners.evidence.grammars import suffix_of
from runners.repos.files import Delta, folders_of

PAGES = (*MARKDOWN, *RESTRUCTURED, *ASCIIDOC, ".html", ".ipynb")
INDEXES = ("index", "_index", "README")
# An address, a placeholder, a site generator's alias or a host's name.
NOT_A_PATH = re.compile(r"^([a-z][\w+.-]*:|//|~|www\.|[\w.-]+\.(com|org|net|io|dev)(/|$))|[{}<>$@*|]|\.\.\.", re.I)
SITE_SETTINGS = re.compile(
    r"(^|/)(mkdocs[\w.-]*\.ya?ml|zensical\.toml|conf\.py|_config\.yml|book\.toml|hugo\.\w+|antora\.yml|docfx\.json"
    r"|(docusaurus|astro|next)\.config\.\w+|(docs|mint)\.json|_quarto\.yml|_sidebar\.md|\.v(ite|ue)press/.*)$"
)
GENERATED_PAGES = re.compile(r"(^|/)(api|reference|autoapi|_autosummary|_build|_static)/")


class Target(IntEnum):
    MISSING = 0
    UNKNOWN = 1
    """A site's generator may make it."""
    ELSEWHERE = 2
    """It is there if the link starts in another folder, as it does in a page that another one includes."""
    PRESENT = 3


async def broken(delta: Delta, old_tree: Modules, new_tree: Modules) -> list[str]:
    naming_the_removed = await delta.new.containing(_names_of_the_removed(delta))
    was = {path: path for path in naming_the_removed} | delta.written
    was = {path: old_path for path, old_path in was.items() if is_prose(path)}
    new, old = await delta.new.read(was), await delta.old.read(was.values())
    before, now = Pages(old_tree), Pages(new_tree)
    findings = []
    for path, content in new.items():
        targets = {link: (now.find(path, link), line) for link, line in links(path, content).items()}
        doubtful = sorted((line, link, here) for link, (here, line) in targets.items() if here != Target.PRESENT)
        old_links = links(path, old.get(was[path], b"")) if doubtful else {}
        for line, link, here in doubtful:
            if link not in old_links and here == Target.MISSING:
                findings.append(f"{path}:{line}: the link to `{link}` leads nowhere")
            elif link in old_links and now.has_lost(path, link, before.find(was[path], link)):
                findings.append(f"{path}:{line}: the link to `{link}` no longer leads anywhere")
    return findings


def _names_of_the_removed(delta: Delta) -> set[str]:
    """Of each file and folder, the start that a link to it holds however it is encoded."""
    names = map(posixpath.basename, [*delta.removed, *delta.old.folders - delta.new.folders])
    return {re.split(r"[^\w-]", name.lstrip("."), flags=re.ASCII)[0] for name in names}


class Pages:
    """What a tree holds, as links name it."""

    def __init__(self, tree: Modules) -> None:
        self._tree = tree

    def find(self, source: str, link: str) -> Target:
        if not (name := _path_in(link)):
            return Target.PRESENT
        path = joined(posixpath.dirname(source), name).lstrip("/")
        if self._holds(path):
            return Target.PRESENT
        if self._is_site and self._holds_anywhere(name):
            return Target.ELSEWHERE
        # Sphinx also takes an object's name, such as shop.Cart, for a target.
        is_route = name.startswith("/") or suffix_of(name) not in self._file_types
        is_generated = self._is_site and (is_route or GENERATED_PAGES.search(path))
        is_on_the_forge = path.startswith("..")  # as ../../issues is
        return Target.UNKNOWN if is_generated or is_on_the_forge or self._is_out_of_sight(path) else Target.MISSING

    def has_lost(self, source: str, link: str, before: Target) -> bool:
        path = joined(posixpath.dirname(source), _path_in(link)).lstrip("/")
        if before < Target.ELSEWHERE or self._is_out_of_sight(path):
            return False
        # A page keeps its address through a redirect or a slug, but a link to a file needs the file.
        if self._is_site and (link.startswith("/") or suffix_of(path) in ("", ".html")):
            return self.find(source, link) < Target.ELSEWHERE and before == Target.PRESENT
        return self.find(source, link) < before

    @cached_property
    def _is_site(self) -> bool:
        return any(map(SITE_SETTINGS.search, self._tree.files.items))

    @cached_property
    def _file_types(self) -> set[str]:
        return {*map(suffix_of, self._tree.files.items), *PAGES, *PICTURES} - {"", ".html"}

    @cached_property
    def _places(self) -> set[str]:
        """Files and folders, and pages as a site names them."""
        files = self._tree.files
        stems = {posixpath.splitext(path)[0] for path in files.items if suffix_of(path) in PAGES}
        indexes = {joined(posixpath.dirname(stem), "index") for stem in stems if posixpath.basename(stem) in INDEXES}
        return {*files.items, *files.folders, *stems, *indexes}

    @cached_property
    def _endings(self) -> set[str]:
        return {place.split("/", depth)[-1] for place in self._places for depth in range(place.count("/") + 1)}

    def _holds(self, path: str) -> bool:
        return path in self._places or path.removesuffix(".html") in self._places

    def _holds_anywhere(self, name: str) -> bool:
        ending = re.sub(r"^(\.{0,2}/)+", "", joined(name))
        return ending in self._endings or ending.removesuffix(".html") in self._endings

    def _is_out_of_sight(self, path: str) -> bool:
        """Made by a build, or beyond a submodule or a symbolic link."""
        return self._tree.is_ignored(path) or any(folder in self._tree.files for folder in folders_of([path]))


def _path_in(link: str) -> str:
    """Nothing, if it names no place in the repository."""
    name = unquote(re.split(r"[?#]", link)[0]).strip()
    return "" if NOT_A_PATH.search(name) else name
