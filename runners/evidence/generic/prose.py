"""Which files are written for people alone, so that no test has anything to say of them."""

import posixpath
import re

from runners.evidence.grammars import suffix_of
from runners.repos.files import Delta, folders_of
from runners.repos.mirror import FILE

MARKDOWN = (".md", ".markdown", ".mdx")
RESTRUCTURED = (".rst", ".rest")
ASCIIDOC = (".adoc", ".asciidoc")
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")

_NAMES = (
    "README|LICEN[CS]E|UNLICENSE|COPYING|COPYRIGHT|NOTICE|PATENTS|AUTHORS|CONTRIBUTORS|MAINTAINERS|CREDITS|THANKS"
    "|CHANGES|CHANGELOG|ChangeLog|HISTORY|NEWS|CONTRIBUTING|INSTALL|TODO"
)
WELL_KNOWN = re.compile(
    rf"({_NAMES})([-_.][A-Z0-9][A-Z0-9.-]*)?(\.(txt|md|rst))?|(?i:readme|licen[cs]e|changelog)\.(txt|md|rst)"
)
DOCUMENTATION = re.compile(r"(^|/)(docs?|documentation|manual|guide|book|website|changelog\.d|newsfragments)/", re.I)
NEWS_FRAGMENT = re.compile(r"(^|/)(changelog\.d|newsfragments|changes|news)/\d+\.(feature|bugfix|doc|removal|misc)$")
READ_BY_TOOLS = re.compile(r"requirements|constraints|cmakelists|robots\.txt|wordlist|\.(j2|jinja|tmpl|tpl)\.", re.I)
READ_BY_CODE = re.compile(r"(^|/)(_*(templates?|fixtures?|snapshots?)_*|test_?data|tests?/.+)/|\{\{", re.I)
AMONG_CODE = re.compile(r"(^|/)(_*tests?_*|src|lib|data|resources|assets|prompts?)/", re.I)


def is_prose(path: str) -> bool:
    if READ_BY_CODE.search(path):
        return False
    if WELL_KNOWN.fullmatch(posixpath.basename(path)) or NEWS_FRAGMENT.search(path):
        return True
    is_markup = suffix_of(path) in (*MARKDOWN, *RESTRUCTURED, *ASCIIDOC)
    if DOCUMENTATION.search(path):
        return is_markup or (suffix_of(path) == ".txt" and not READ_BY_TOOLS.search(path))
    return is_markup and not AMONG_CODE.search(path)


def is_only_prose(delta: Delta) -> bool:
    """The documentation's pictures may come with it."""
    paths = [path for path in delta.touched if not (suffix_of(path) in PICTURES and DOCUMENTATION.search(path))]
    return bool(paths) and all(is_prose(path) and not _serves_a_program(path, delta) for path in paths)


def _serves_a_program(path: str, delta: Delta) -> bool:
    """A script may be called INSTALL, and text inside a Python package is most often its data."""
    if not suffix_of(path) and path in delta.new and delta.new.items[path].mode != FILE:
        return True
    if WELL_KNOWN.fullmatch(posixpath.basename(path)) or DOCUMENTATION.search(path):
        return False
    return any(f"{folder}/__init__.py" in delta.new for folder in folders_of([path]))
