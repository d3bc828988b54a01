"""Reads an awk program for redirects, pipes and `system`."""

import re
from collections.abc import Iterator

from runners.risk.call import Call
from runners.risk.levels import RISKY
from runners.risk.options import Arguments
from runners.risk.secrets import is_secret_variable
from runners.risk.values import DATA, ROWS, TRUSTED, steerable

_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*+"|#[^\n]*|\\\n|[A-Za-z_]\w*|[\d.\x01]+|\|\||&&|\+\+|--|>>|[^ \t]', re.DOTALL)
_REGEX = re.compile(r"/(?:\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\n])*+\]|[^/\\\n\[])*+/")
_NAIVE_REGEX = re.compile(r"/(?:\\.|[^/\\\n])*+/")
_BEFORE_REGEX = frozenset({"print", "printf", "return", "case", "do", "else", "in", "exit"})
_FIRST_COLUMN = re.compile(r"(/[\w .|-]*/|NR ?[>=]=? ?\d+)? ?{ ?print \$1;?( exit)? ?}")
_UNCLEAR = "?unclear"


def awk(call: Call, arguments: Arguments) -> None:
    programs = arguments.values("-e", "--source")
    files = arguments.operands
    if not programs and not arguments.has("-f", "--file"):
        programs = files[:1]
        files = files[1:]
    elif any(word.startswith("-") for word in files):
        call.note(RISKY, "has options after its program")
    for path in files:
        if "inplace" in arguments.values("-i", "--include"):
            call.edit(path, what="edits")
        if path.startswith("/inet"):
            call.note(RISKY, "opens a network connection")
        call.show(path)
    program = "\n".join(programs)
    if steerable(program) or program == TRUSTED:
        call.note(RISKY, "has a program of unknown value, which could write files or run commands")
    else:
        _read_program(call, list(_tokens(program)))
    variables = re.findall(r'ENVIRON(?:\["(\w+)"\])?', program)
    if any(not name or is_secret_variable(name) for name in variables):
        call.note(RISKY, "reads variables that may hold secrets")
    if call.stdin == ROWS and len(call.argv) == 2 and _FIRST_COLUMN.fullmatch(program):
        call.output = TRUSTED


def _tokens(program: str) -> Iterator[str]:
    """The program's tokens, in which a regular expression is one."""
    at = 0
    previous = ";"
    opened: list[str] = []
    while match := _TOKEN.search(program, at):
        token = match[0]
        at = match.end()
        if token.startswith(("#", "\\\n")):
            continue
        is_value = previous not in _BEFORE_REGEX and (previous[-1] in '_)]"./\x01' or previous[-1].isalnum())
        # Versions of awk disagree on whether a slash divides in these places.
        if token == '"' or (token == "/" and previous in ("++", "--", "length", "getline", "$", "if)")):
            token = _UNCLEAR
        elif token == "/" and (not is_value or previous == "/"):
            regex = _REGEX.match(program, match.start())
            naive = _NAIVE_REGEX.match(program, match.start())
            if regex and naive and (regex[0] == naive[0] or not re.search(r'["|>#]|system', regex[0])):
                token = "/regex/"
                at = regex.end()
            else:
                token = _UNCLEAR
        yield token
        if token == _UNCLEAR:
            return
        if token == "(":
            opened.append(previous)
        closes_condition = token == ")" and opened and opened.pop() in ("if", "while", "for")
        previous = "if)" if closes_condition else token


def _read_program(call: Call, tokens: list[str]) -> None:
    printing = reading = False
    depth = 0
    padded = [";", ";", *tokens, ";", ";", ";"]
    sets_environment = "ENVIRON" in tokens
    for at, token in enumerate(tokens, start=2):
        before = padded[at - 1]
        after = padded[at + 1 : at + 4]
        if token in ("print", "printf"):
            printing = True
            depth = 0
        elif token == "getline":
            reading = True
        elif token in ("(", ")"):
            depth += 1 if token == "(" else -1
        elif token in (";", "}") or (token == "\n" and before not in (",", "&&", "||", "?", ":", "\n") and depth <= 0):
            printing = reading = False
        elif token in (">", ">>") and printing and depth <= 0:
            _redirect(call, token, after)
        elif token == "<" and reading:
            if not _is_whole_string(after) or after[0].startswith('"/inet'):
                call.note(RISKY, "reads a file whose name is unknown")
            call.show(after[0].strip('"'))
        elif token in ("system", "|"):
            _command(call, padded[at - 2 : at + 4], sets_environment)
        elif token in ("@", "SYMTAB", _UNCLEAR):
            call.note(RISKY, "has a program that is not understood")
        elif token == "ARGV" and ["=", "="] not in (padded[at - 2 : at], padded[at + 4 : at + 6]):
            call.note(RISKY, "can choose the files that it reads as it runs")


def _is_whole_string(tokens: list[str]) -> bool:
    return tokens[0].startswith('"') and "\\" not in tokens[0] and tokens[1] in (";", "}", "\n", ")")


def _redirect(call: Call, operator: str, after: list[str]) -> None:
    path = after[0].strip('"') if _is_whole_string(after) else DATA
    write = call.append if operator == ">>" else call.overwrite
    write(path or DATA)


def _command(call: Call, tokens: list[str], sets_environment: bool) -> None:
    """A command that is one literal string is rated like any other. `tokens` has `system` or `|` in third place."""
    earlier, before, token, *after = tokens
    if token == "system":
        text = after[1]
        whole = after[0] == "(" and after[2] == ")"
    elif after[0] == "getline":
        text = before
        whole = earlier in ("(", "{", ";")
    else:
        text = after[0]
        whole = after[1] in (";", "}", "\n")
    if sets_environment or not whole or not text.startswith('"') or "\\" in text:
        call.note(RISKY, "runs commands from its program")
    if text.startswith('"'):
        call.stdin = DATA
        appended = DATA if text.endswith(' "') else ""  # as in "rm " $1
        call.run_text(text[1:-1].replace('\\"', '"') + appended)
