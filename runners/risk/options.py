"""Sorts a command's words into verbs, options and operands, as the tool itself would."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from runners.risk.catalog import Option, Tool, find
from runners.risk.levels import READ
from runners.risk.values import GLOBS, WORDS, known, may_be_option, shown, steerable

_COUNT = re.compile(r"-[\d\x01]+")
_NUMBER_FIRST = re.compile(r"\x01+[A-Za-z]")
_FILE_NAMES = re.compile(r"\x02\x04?|[^\x02-\x04]+")


@dataclass
class Arguments:
    tool: Tool
    """The tool, or the verb of it that was chosen."""
    options: list[tuple[str, Option, str]] = field(default_factory=list)
    """Each option's name, description and value."""
    operands: list[str] = field(default_factory=list)
    doubt: str = ""
    """What was not understood, as the end of a sentence about the command."""

    @property
    def names(self) -> set[str]:
        return {name for name, _, _ in self.options}

    @property
    def first_operand(self) -> str:
        return self.operands[0] if self.operands else ""

    def has(self, *names: str) -> bool:
        return any(name in names for name, _, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, _, value in self.options if name in names]


def parse(tool: Tool, words: Sequence[str]) -> Arguments:
    return _Parser(tool, words).parse()


class _Parser:
    def __init__(self, tool: Tool, words: Sequence[str]) -> None:
        self.found = Arguments(tool)
        self.words = deque(words)
        self.skip = tool.skip
        self.unsure = False  # the last option is not listed, so the next word may be its value

    def parse(self) -> Arguments:
        found = self.found
        ended = False
        while self.words:
            word = self.words.popleft()
            if ended or word == "-" or not word.startswith("-"):
                if not ended:
                    self._check_unknown(word)
                self._operand(word)
                ended |= found.tool.ordered and len(found.operands) > found.tool.skip
                self.unsure = False
            elif word == "--":
                ended = not self.unsure
            else:
                self._option(word)
        return found

    def _doubt(self, doubt: str) -> None:
        self.found.doubt = self.found.doubt or doubt

    def _check_unknown(self, word: str) -> None:
        tool = self.found.tool
        is_settled = tool.settled_by and self.found.has(*tool.settled_by.split())
        if tool.trusts_words or (tool.trusts_names and _FILE_NAMES.fullmatch(word)) or is_settled:
            return
        # A negative number starts a cluster of options: `$((-4))ofile` is `-4 -o file` to curl.
        clusters = _NUMBER_FIRST.match(word) and any(name[1:].isdigit() for name in tool.options)
        if (may_be_option(word) or clusters) and (tool.guarded or tool.verbs):
            self._doubt("has a word of unknown value, which could be an option")

    def _operand(self, word: str) -> None:
        found = self.found
        if not found.tool.verbs or len(found.operands) != self.skip:
            found.operands.append(word)
        elif known(word) and (verb := find(found.tool.verbs, word)):
            found.tool = verb
            self.skip += verb.skip
        elif self._lost_its_verb() and not steerable(word):
            found.tool = Tool(any_option=True)
        elif found.tool.match and found.tool.effect.level is not READ:
            found.operands.append(word)  # its patterns decide
        else:
            self._doubt(f"uses {shown(word, 30)}, which is not known to only read")
            found.operands.append(word)

    def _lost_its_verb(self) -> bool:
        """With an empty variable, `kubectl -n $NS get pods` takes `get` as the namespace, and only prints an error."""
        tool = self.found.tool
        return tool.all_verbs and any(value in tool.verbs for _, _, value in self.found.options)

    def _option(self, word: str) -> None:
        tool = self.found.tool
        name, equals, attached = word.partition("=")
        value = attached if equals else None
        if WORDS in word:
            self._check_unknown(word)
        if name in tool.options and (len(name) > 2 or not equals or not tool.clusters):
            self._accept(name, value)
        elif word.startswith("--") or not tool.clusters:
            self._long(name, value)
        elif not ("-NUMBER" in tool.options and _COUNT.fullmatch(word)):
            self._cluster(word)

    def _long(self, name: str, value: str | None) -> None:
        options = self.found.tool.options
        # Many tools accept any unambiguous start of an option, so `--in-pl` may be `--in-place`.
        for full, option in options.items():
            if "*" in full and name.startswith(full[:-1]):
                self._accept(full, value)
                return
            abbreviates = len(name) > 2 and full.startswith(name)
            if abbreviates and not option.mode and (option.effect or option.role or not option.takes):
                self._unlisted(name)
                self._accept(full, value)
                return
        self._unlisted(name)

    def _cluster(self, word: str) -> None:
        options = self.found.tool.options
        for at, letter in enumerate(word[1:], start=2):
            name = f"-{letter}"
            if name not in options:
                self._unlisted(name)
            elif options[name].takes:
                self._accept(name, word[at:] or None)
                return
            else:
                self._accept(name, None)

    def _accept(self, name: str, value: str | None) -> None:
        option = self.found.tool.options[name]
        if option.takes == "=" and value is None and self.words:
            value = self.words[0]
            if WORDS in value or value.startswith(tuple(GLOBS)):
                self._check_unknown(value)
            is_missing = value == "--" and name in self.found.tool.named_by.split()
            if not (is_missing or (self.unsure and value.startswith("-"))):
                self.words.popleft()
        if option.allowed and not option.allowed.fullmatch(value or ""):
            self._doubt(f"has {name} {shown(value or '', 30)}, which is not known to be harmless")
        self.found.options.append((name, option, value or ""))
        self.unsure = False

    def _unlisted(self, name: str) -> None:
        tool = self.found.tool
        self.unsure = tool.guarded
        self.found.options.append((name, Option(), ""))
        # Before a verb, an option that takes a value would make the wrong word look like the verb.
        hides_verb = tool.verbs and any(not word.startswith("-") for word in self.words)
        if not tool.any_option or hides_verb or (tool.guarded and not known(name)):
            self._doubt(f"has the option {shown(name, 30)}, which is not known to be harmless")
