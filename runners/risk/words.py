"""Reads one word as bash does: quotes, escapes and everything that starts with a dollar or a backtick."""

import re
from abc import ABC, abstractmethod

from runners.risk.limits import check_depth, check_parts
from runners.risk.syntax import CLOSE, COMMA, OPEN, QUOTED, Arithmetic, Parameter, Part, Script, Substitution, Word
from runners.risk.values import DATA, GLOBS

_UNQUOTED = str.maketrans("*?[{,}", GLOBS + OPEN + COMMA + CLOSE)
_BARE_TEXT = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_AS_FILE = re.compile(r"[<>]\(")
_OPERAND_TEXT = re.compile(r"[^}'\"\\$`]+")
_QUOTED_TEXT = re.compile(r"[^\"\\$`()]+")
_VARIABLE = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_BRACED = re.compile(
    r"(#(?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])(?:\[((?:[\w@*+-]|\$(?=[A-Za-z]))+)\])?(:?[-=+?]|##?|%%?|//?|\^\^?|,,?|:|(?=\}))",
    re.ASCII,
)
_BACKTICKS = re.compile(r"((?:[^`\\]|\\.)*+)`", re.DOTALL)
_ANSI_STRING = re.compile(r"((?:[^'\\]|\\.)*+)'", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.DOTALL)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "E": "\x1b", "\\": "\\", "'": "'", '"': '"'}
_BRACE_LIST = re.compile(f"{OPEN}[^{CLOSE}]*({COMMA}|\\.\\.)")


class WordReader(ABC):
    def __init__(self, text: str, depth: int, doubts: list[str], portable: bool) -> None:
        self.text = text
        self.at = 0
        self.depth = depth
        self.doubts = doubts
        """What could not be read for certain, each as the end of a sentence about the command."""
        self.portable = portable
        """The shell may not be bash, so what other shells read differently is in doubt."""

    @abstractmethod
    def enclosed_script(self) -> Script:
        """Reads a script up to and including its closing parenthesis."""

    @abstractmethod
    def separate_script(self, text: str, start: int | None) -> Script:
        """Reads another text, which stands at `start` in this one, if it does."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.at)
        if match:
            self.at = match.end()
        return match

    def skip(self, text: str) -> bool:
        found = self.text.startswith(text, self.at)
        if found:
            self.at += len(text)
        return found

    def bash_only(self, construct: str) -> None:
        if self.portable:
            self.doubts.append(f"uses {construct}, which shells other than bash read differently")

    def word(self) -> Word:
        start = self.at
        parts: list[Part] = []
        while True:
            check_parts(len(parts) // 2)
            if text := self.take(_BARE_TEXT):
                parts.append(text[0].translate(_UNQUOTED))
            elif opening := self.take(_AS_FILE):
                script = self.enclosed_script()
                parts.append(Substitution(script, True, as_file=True, source=self.text[opening.start() : self.at]))
            elif not self._special(parts, quoted=False):
                break
        word = Word(self.text[start : self.at], parts, start)
        if "$" in word.source and "{" in word.source:
            self._check_braces(word)
        return word

    def _check_braces(self, word: Word) -> None:
        """Braces expand first, so `{$,}x` builds a variable that the text does not show."""
        literal = "".join(part for part in word.parts if isinstance(part, str))
        if _BRACE_LIST.search(literal) and re.search(r"\$\w*[,}]|\$\w+\{", word.source):
            self.doubts.append("builds a variable's name with braces")

    def quoted_text(self, end: str) -> Word:
        """Reads text as in double quotes, up to `"`, the `))` of arithmetic, or (for "") the very end."""
        start = self.at
        nesting = 0
        parts: list[Part] = [QUOTED]
        while self.at < len(self.text):
            check_parts(len(parts) // 8)
            if end and not nesting and self.skip(end):
                return Word(self.text[start : self.at], parts)
            char = self.text[self.at]
            if text := self.take(_QUOTED_TEXT):
                parts.append(text[0])
            elif char in '"()':
                if end == "))":
                    nesting += {"(": 1, ")": -1}.get(char, 0)
                if nesting < 0:
                    break
                parts.append(char)
                self.at += 1
            elif not end and self.skip('\\"'):
                parts.append('\\"')
            else:
                self._special(parts, quoted=True, in_string=end == '"')
        if end:
            self.doubts.append(f"lacks a closing {end}")
        return Word(self.text[start : self.at], parts)

    def _special(self, parts: list[Part], quoted: bool, in_string: bool = False) -> bool:
        """Reads one quote, escape or expansion, if one starts here."""
        char = self.text[self.at : self.at + 1]
        if not char or char not in "\\'\"$`":
            return False
        start = self.at
        self.at += 1
        self.depth += 1
        check_depth(self.depth)
        if char == "\\":
            parts.append(self._escaped(quoted))
        elif char == "'":
            parts.append(self._single_quoted())
        elif char == '"':
            parts.extend(self.quoted_text('"').parts)
        else:
            part = self._backticks(quoted, in_string) if char == "`" else self._dollar(quoted)
            if isinstance(part, Parameter | Substitution | Arithmetic):
                part.source = self.text[start : self.at]
                part.start = start
            parts.append(part)
        self.depth -= 1
        return True

    def _escaped(self, quoted: bool) -> str:
        char = self.text[self.at : self.at + 1]
        self.at += len(char)
        if char == "\n":
            return ""
        keeps_backslash = not char or (quoted and char not in '$`"\\')
        return "\\" + char if keeps_backslash else char

    def _single_quoted(self) -> str:
        start = self.at
        end = self.text.find("'", start)
        if end < 0:
            self.doubts.append("lacks a closing '")
            end = len(self.text)
        self.at = min(end + 1, len(self.text))
        return QUOTED + self.text[start:end]

    def _backticks(self, quoted: bool, in_string: bool) -> Part:
        match = self.take(_BACKTICKS)
        if not match:
            self.doubts.append("lacks a closing backtick")
            return DATA
        escape = r'\\([$`\\"])' if in_string else r"\\([$`\\])"
        text = re.sub(escape, r"\1", match[1])
        start = match.start() if text == match[1] else None
        return Substitution(self.separate_script(text, start), quoted)

    def _dollar(self, quoted: bool) -> Part:
        if self.skip("(("):
            return Arithmetic(self.quoted_text("))"))
        if self.skip("("):
            return Substitution(self.enclosed_script(), quoted)
        if self.skip("{"):
            return self._braced(quoted)
        if name := self.take(_VARIABLE):
            return Parameter(name[0], quoted)
        if not quoted and self.skip("'"):
            return self._ansi_quoted()
        if self.text.startswith("[", self.at):
            self.doubts.append("uses the old $[...] arithmetic")
        return "" if not quoted and self.text.startswith('"', self.at) else "$"

    def _braced(self, quoted: bool) -> Part:
        match = self.take(_BRACED)
        if not match:
            self.doubts.append("expands a variable in a way that can run code")
            return DATA
        start = self.at
        parts: list[Part] = []
        while not self.skip("}"):
            if text := self.take(_OPERAND_TEXT):
                parts.append(text[0])
                if "<(" in text[0] or ">(" in text[0]:
                    self.doubts.append("hides a command in a variable's expansion")
            elif quoted and self.skip("'"):
                self.doubts.append("has a single quote inside a quoted expansion")
            elif not self._special(parts, quoted):
                self.doubts.append("lacks a closing }")
                break
        length, name, index, operator = match.groups(default="")
        operand = Word(self.text[start : self.at - 1], parts)
        return Parameter(name, quoted, index, "length" if length else operator, operand)

    def _ansi_quoted(self) -> str:
        match = self.take(_ANSI_STRING)
        if not match:
            self.doubts.append("lacks a closing '")
            return DATA
        if "\\'" in match[1]:
            self.bash_only("$'...'")
        return QUOTED + _ANSI_ESCAPE.sub(_ansi_character, match[1])


def _ansi_character(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567" or len(escape) > 1:
        code = int(escape[1:], 16) if escape[0] == "x" else int(escape, 8)
        return chr(code) if 32 <= code < 127 or code in (9, 10, 13, 27) else DATA
    return _ANSI_LETTERS.get(escape, DATA if escape in "abfvcuUx?" else match[0])
