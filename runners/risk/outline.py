"""Splits a script into simple commands, and the outline of keywords and operators that joins them.

tree-sitter-bash is given the outline alone, because it misreads words without reporting an error: it
takes `ls⏎\\rm x` for one command, `` `a` `b` `` for one substitution and `-delete` in
`find / 2>/dev/null -delete` for a file name, and it misses substitutions in here-documents and `${x:-...}`.
"""

import re

from runners.risk.limits import check_depth, check_parts
from runners.risk.syntax import QUOTED, Arithmetic, Array, Redirect, Script, Simple, Word
from runners.risk.words import WordReader

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(r"([0-9]*+)(<<<|<<-|<<|<>|<&|>&|>>|>\||<(?!\()|>(?!\())|()(&>>|&>)")
_OPERATOR = re.compile(r"&&|\|\||;;&|;;|;&|\|&|[;&|()\n]")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()|\n]|[<>](?!\()")
_ARRAY_NAME = re.compile(r"\w+\+?=")
_DELIMITER = re.compile(r"""[\w.-]+|\\[\w.-]+|'[^'\n]+'|"[^"\\$`\n]+\"""")
_LINE = re.compile(r"[^\n]*\n?")
_CONTINUED_LINE = re.compile(r"(?:[^\\\n]|\\.?)*+\n?", re.DOTALL)
_SPLIT_OPERATOR = re.compile(r"(\$\w*+|[<>(])\\\n")
_OPENERS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "for", "case", "function", "!", "{"})
_CLOSERS = frozenset({"fi", "done", "esac", "}"})


def read_script(text: str, depth: int, portable: bool) -> tuple[Script, list[str]]:
    """The script, and whatever in it could not be read for certain."""
    doubts = ["continues a line in the middle of an operator or a name"] if _SPLIT_OPERATOR.search(text) else []
    return _ScriptReader(text, depth, doubts, portable).read(enclosed=False), doubts


class _ScriptReader(WordReader):
    def __init__(self, text: str, depth: int, doubts: list[str], portable: bool, offset: int | None = 0) -> None:
        super().__init__(text, depth, doubts, portable)
        check_depth(depth)
        self.script = Script(text, offset)
        self.simple: Simple | None = None
        self.ended = False  # a command has just ended, so a newline is a separator
        self.open: list[str] = []  # "(" and "case", which decide what a ")" closes
        self.documents: list[Redirect] = []  # here-documents whose text starts on the next line

    def enclosed_script(self) -> Script:
        inner = self._inner(self.text, 0)
        inner.at = self.at
        script = inner.read(enclosed=True)
        self.at = inner.at
        return script

    def separate_script(self, text: str, start: int | None) -> Script:
        return self._inner(text, start).read(enclosed=False)

    def _inner(self, text: str, start: int | None) -> "_ScriptReader":
        offset = None if start is None or self.script.offset is None else self.script.offset + start
        return _ScriptReader(text, self.depth + 1, self.doubts, self.portable, offset)

    def read(self, enclosed: bool) -> Script:
        while self.take(_BLANKS) and self.at < len(self.text):
            if enclosed and not self.open and self.skip(")"):
                break
            start = self.at
            if redirect := self.take(_REDIRECT):
                self._redirect(redirect[1] or "", redirect[2] or redirect[4])
            elif self.simple is None and self.skip("(("):
                self.bash_only("((...))")
                self._current().words.append(Word("((", [Arithmetic(self.quoted_text("))"))]))
            elif operator := self.take(_OPERATOR):
                self._operator(operator[0])
            else:
                self._word(self.word())
            self._note_span(start)
        else:
            if enclosed:
                self.doubts.append("lacks a closing )")
        if self.documents:
            self.doubts.append("has a here-document without an end")
        return self.script

    def _note_span(self, start: int) -> None:
        """What was just read is a new item of the outline, or more of the last simple command."""
        spans = self.script.spans
        if new := len(self.script.outline) - len(spans):
            spans += [(start, self.at)] * new
        elif self.simple:
            spans[-1] = (spans[-1][0], self.at)

    def _current(self) -> Simple:
        if self.simple:
            check_parts(len(self.simple.words) + len(self.simple.redirects))
        else:
            self.simple = Simple()
            # After `done` or `}`, only redirects can follow.
            prefix = ">" if self.ended else ""
            self.script.outline.append(f"{prefix}c{len(self.script.simples)}")
            self.script.simples.append(self.simple)
            self.ended = True
        return self.simple

    def _emit(self, token: str, ended: bool = False) -> None:
        self.script.outline.append(token)
        self.simple = None
        self.ended = ended
        check_parts(len(self.script.outline) // 2)

    def _operator(self, operator: str) -> None:
        outline = self.script.outline
        if operator == "\n":
            if self.ended:
                self._emit(";")
            while self.documents:
                self._document(self.documents.pop(0))
        elif operator == ")":
            closes_group = self.open[-1:] == ["("]
            if closes_group:
                self.open.pop()
            self._emit(")", ended=closes_group and outline[-1] != "(")
        else:
            if operator == "(":
                self.open.append("(")
                check_depth(self.depth + len(self.open))
            elif operator in (";;", ";&", ";;&") and outline[-1:] == [";"]:
                outline.pop()
            self._emit(operator)

    def _word(self, word: Word) -> None:
        if self.simple is None and self._keyword(word):
            return
        if word.source == "do" and self.script.outline[-2:-1] == ["for"] and len(self._current().words) == 1:
            self._keyword(word)
            return
        if word.source == "in" and self.script.outline[-2:-1] == ["case"]:
            self._emit("in")
            return
        if self.text.startswith("(", self.at) and _ARRAY_NAME.fullmatch(word.source):
            word.parts.append(self._array())
        if word.source.startswith("{") and self.text.startswith(("<", ">"), self.at):
            self.doubts.append("keeps a file descriptor in a variable")
        simple = self._current()
        if any(redirect.operator.startswith("&") for redirect in simple.redirects[-1:]):
            self.bash_only("&> before a word")
        simple.words.append(word)
        if self.script.outline[-2:-1] == ["function"]:
            self.simple = None
            self.ended = False

    def _keyword(self, word: Word) -> bool:
        keyword = word.source
        if keyword == "[[":
            self._test(word)
        elif keyword in _OPENERS or keyword in _CLOSERS:
            if keyword == "case":
                self.open.append(keyword)
            elif keyword == "esac" and self.open[-1:] == ["case"]:
                self.open.pop()
            if self.ended:
                self._emit(";")
            self._emit(keyword, ended=keyword in _CLOSERS)
        else:
            return keyword == "time" and not self.text[self.at :].lstrip().startswith("-")
        return True

    def _test(self, opening: Word) -> None:
        """Reads `[[ ... ]]`, inside which operators are plain words."""
        words = self._current().words
        words.append(Word(opening.source, ["[["]))
        while self.take(_BLANKS) and words[-1].source != "]]":
            if operator := self.take(_TEST_OPERATOR):
                self.bash_only("operators inside [[...]]")
                words.append(Word(operator[0], [operator[0]]))
                continue
            word = self.word()
            if not word.source:
                self.doubts.append("lacks a closing ]]")
                return
            words.append(word)

    def _array(self) -> Array:
        self.at += 1
        items: list[Word] = []
        while self.take(_BLANKS) and not self.skip(")"):
            if self.skip("\n"):
                continue
            items.append(self.word())
            if items[-1].source[:1] in ("", "["):
                self.doubts.append("fills an array in a way that can run code")
                break
        return Array(items)

    def _redirect(self, descriptor: str, operator: str) -> None:
        self.take(_BLANKS)
        redirect = Redirect(descriptor, operator, self.word())
        self._current().redirects.append(redirect)
        if not redirect.target.source:
            self.doubts.append(f"has a {operator} without a target")
        elif operator in ("<<", "<<-"):
            if not _DELIMITER.fullmatch(redirect.target.source):
                self.doubts.append("has a here-document with an unusual end marker")
            self.documents.append(redirect)

    def _document(self, redirect: Redirect) -> None:
        marker = redirect.target.source.strip("\\'\"")
        expands = marker == redirect.target.source
        start = self.at
        lines = []
        next_line = _CONTINUED_LINE if expands else _LINE
        while self.at < len(self.text) and (match := self.take(next_line)):
            line = match[0]
            if expands and not line.endswith("\\\\\n"):
                line = line.replace("\\\n", "")
            if redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line.removesuffix("\n") == marker:
                break
            if line.startswith(marker) and ")" in line:
                self.doubts.append("has a here-document whose end is unclear")
            lines.append(match[0])
        text = "".join(lines)
        redirect.target = self._inner(text, start).quoted_text("") if expands else Word(text, [QUOTED + text])
        redirect.target.start = start
