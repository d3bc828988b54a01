"""Works out every value that a word may take."""

import re
from collections.abc import Sequence
from itertools import chain, product
from math import prod

from runners.risk.call import Call
from runners.risk.levels import RISKY
from runners.risk.limits import MAX_VARIANTS, check_length
from runners.risk.scope import Values
from runners.risk.secrets import is_secret_variable
from runners.risk.syntax import BREAK, CLOSE, COMMA, OPEN, QUOTED, Arithmetic, Array, Parameter, Part, Word
from runners.risk.values import BRACKET, DATA, FROM_GLOB, NAME, TO_GLOB, TRUSTED, WORDS, known, steerable

_UNQUOTED = TO_GLOB | str.maketrans(" \t\n" + DATA, BREAK * 3 + WORDS)
_LITERAL = str.maketrans(OPEN + COMMA + CLOSE, "{,}", QUOTED)
_BRACES = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
_NUMBERS = re.compile(r"(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})(\.\.-?\d+)?")
_LETTERS = re.compile(r"[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z]")
_ARITHMETIC = re.compile(r"[\w\s\x01+*/%<>=!&|^~?:,;#().\"-]*", re.ASCII)
_NUMBER = re.compile(r"[\d\s\x01.+-]*")


class Expander:
    """Expands the words of one simple command, and rates the commands inside them."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.scope = call.scope

    def argvs(self, words: Sequence[Word]) -> list[list[str]]:
        """Each argument list that the words may become."""
        choices = [[_fields(text) for text in self._texts(word, split=True)] for word in words]
        if prod(map(len, choices)) > MAX_VARIANTS:
            blurred = [options[0] if len(options) == 1 else [_blur([*chain(*options)])] for options in choices]
            firsts = [options[0] for options in choices]
            lasts = [options[-1] for options in choices]
            return [[*chain(*picked)] for picked in (firsts, lasts, blurred)]
        return [[*chain(*picked)] for picked in product(*choices)]

    def values(self, word: Word) -> Values:
        """The word's values where it is neither split nor taken as a glob, as in an assignment."""
        return tuple(text.translate(_LITERAL) for text in self._texts(word, split=False))

    def _texts(self, word: Word, split: bool) -> list[str]:
        texts = [""]
        for at, part in enumerate(word.parts):
            values = self._part(part, split)
            if TRUSTED in values and "" not in values and _may_vanish(word.parts, at, split):
                values = (*values, "")
            most = MAX_VARIANTS if at < MAX_VARIANTS else 3
            if len(texts) * len(values) > most:
                texts = list(dict.fromkeys([texts[0], texts[-1], _blur(texts)]))
            texts = [text + value for text in texts for value in values]
            check_length(max(map(len, texts)))
        return [self._tilde(text) for text in texts] if word.source.startswith(("~+", "~-")) else texts

    def _tilde(self, text: str) -> str:
        folder = self.scope.get("PWD")[-1] if text[1] == "+" else NAME
        return folder + text[2:]

    def _part(self, part: Part, split: bool) -> Values:
        if isinstance(part, str):
            return (part if split else part.translate(FROM_GLOB),)
        self.call.shell.count()
        if isinstance(part, Arithmetic):
            for expression in self.values(part.expression):
                check_arithmetic(self.call, expression)
            return (TRUSTED,)
        if isinstance(part, Array):
            for argv in self.argvs(part.items):
                for item in argv:
                    self.call.mention(item)
            return (DATA,)
        if isinstance(part, Parameter):
            values = self._parameter(part)
        else:
            notes = self.call.shell.notes
            filters = notes.filters
            notes.filters = ()  # its output becomes a word, and does not go down the pipeline
            output = self.call.shell.run_script(part.script, self.scope.subshell())
            notes.filters = filters
            values = ("/dev/fd/63" if part.as_file else output.rstrip("\n"),)
        return tuple(map(self._split, values)) if split and not part.quoted else values

    def _split(self, value: str) -> str:
        if "IFS" in self.scope.variables and value not in ("", TRUSTED):
            return WORDS
        # A file's name may hold a space, and after it anything.
        more = WORDS if steerable(value) and value != DATA else ""
        return value.translate(_UNQUOTED) + more

    def _parameter(self, parameter: Parameter) -> Values:
        name = parameter.name
        operator = parameter.operator
        values = self.scope.get(name)
        operands = self.values(parameter.operand) if parameter.operand else ()
        if is_secret_variable(name) and name not in self.scope.variables and operator not in ("length", "+", ":+"):
            self.call.shell.report(RISKY, f"${name}", "may hold a secret")
        if parameter.index not in ("", "@", "*"):
            check_arithmetic(self.call, parameter.index.replace("$", ""))
        if name == "@" or parameter.index == "@" or (name == "*" and not parameter.quoted):
            several = any(value.startswith("-") or DATA in value or WORDS in value for value in values)
            twice = [value + BREAK + value for value in values if value]
            values = (WORDS,) if several else (*values, *twice)
        if operator == "length":
            return (TRUSTED,)
        if operator == ":":
            for operand in operands:
                check_arithmetic(self.call, operand)
        if operator in ("=", ":="):
            self.call.assign(name, operands, surely=False)
        return _operate(values, operator, operands)


def _may_vanish(parts: list[Part], at: int, split: bool) -> bool:
    """Whether to reckon with an empty value, which joins its neighbours or shifts the later words.

    Beside a slash it is left out, or `rm -r /opt/$(date +%F)` would count as deleting /opt.
    """
    if isinstance(parts[at], str | Arithmetic):
        return False
    before = "".join(part for part in parts[max(at - 2, 0) : at] if isinstance(part, str)).strip(QUOTED)
    after = "".join(part for part in parts[at + 1 : at + 3] if isinstance(part, str)).strip(QUOTED)
    beside_slash = before.endswith("/") or after.startswith("/")
    assigned_whole = not split and before.endswith("=") and not after
    return not (beside_slash or assigned_whole)


def _operate(values: Values, operator: str, operands: Values) -> Values:
    if not operator:
        return values
    if operator[-1] in "-=":
        return (*(value for value in values if value or operator[0] != ":"), *operands)
    if operator[-1] == "+":
        return (*operands, "")
    if operator[-1] == "?":
        return tuple(value for value in values if value) or (TRUSTED,)
    return tuple(dict.fromkeys(_altered(value, operator, operands) for value in values))


def _altered(value: str, operator: str, operands: Values) -> str:
    """What is left of a value after a piece is cut off or replaced."""
    keeps_start = operator[0] in "%^," or (operator[0] == "#" and operands == ("*/",))
    if (value == "" and operator[0] != "/") or (value == TRUSTED and keeps_start):
        return value
    if operator[0] == "%" and value.startswith(("/", ".", NAME)) and " " not in value:
        return NAME
    return WORDS if WORDS in value else DATA


def check_arithmetic(call: Call, expression: str) -> None:
    """Bash evaluates the variables in arithmetic, and runs any command in an array subscript among them."""
    names = re.findall(r"(?<![\w#])[A-Za-z_][\w\x01]*", expression)
    numeric = all(known(name) and _NUMBER.fullmatch(value) for name in names for value in call.scope.get(name))
    if not (numeric and _ARITHMETIC.fullmatch(expression)):
        call.shell.report(RISKY, f"(({expression}))", "calculates with unknown text, which bash can run as code")
    for name in re.findall(r"\b([A-Za-z_]\w*+)\s*+(?:[-+*/%&|^]?=(?!=)|<<=|>>=|\+\+|--)", expression):
        call.assign(name, (TRUSTED,), surely=False)


def _blur(texts: Sequence[str]) -> str:
    """One value that stands for many."""
    return TRUSTED if all(not text.strip(TRUSTED + QUOTED) for text in texts) else WORDS


def _fields(text: str) -> list[str]:
    fields = []
    for expanded in _expand_braces(text):
        for field in filter(None, expanded.split(BREAK)):
            if BRACKET in field and "]" not in field:
                field = field.replace(BRACKET, "[")
            fields.append(field.translate(_LITERAL))
    return fields


def _expand_braces(text: str) -> list[str]:
    done: list[str] = []
    waiting = [text]
    for _ in range(8 * MAX_VARIANTS):
        if not waiting:
            return list(dict.fromkeys(done))
        text = waiting.pop()
        if match := _BRACES.search(text):
            items = reversed(_brace_items(match[1]))
            waiting += [text[: match.start()] + item + text[match.end() :] for item in items]
        else:
            done.append(text)
    return [*done, WORDS]


def _brace_items(inside: str) -> list[str]:
    if COMMA in inside:
        items = inside.split(COMMA)
        return items if len(items) <= MAX_VARIANTS else [*items[:MAX_VARIANTS], WORDS]
    if numbers := _NUMBERS.fullmatch(inside):
        return [numbers[1], TRUSTED, numbers[2]]
    if _LETTERS.fullmatch(inside):
        first, last = sorted((ord(inside[0]), ord(inside[-1])))
        return [chr(code) for code in range(first, last + 1)]
    return [WORDS] if re.fullmatch(r".\.\..(\.\..+)?", inside) else ["{" + inside + "}"]
