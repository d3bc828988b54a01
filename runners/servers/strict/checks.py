"""Puts a check of its exit status around each part of a command. The command's own words stay as they are.

`set -e -o pipefail` would not do: it misses `a && b; c` and `echo "$(a)"`, it fails `yes | head -1` and turns
`if yes | grep -q y` around, and it reaches no other shell.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto

from runners.servers.risk import Level, rate
from runners.servers.risk.limits import TooLarge
from runners.servers.risk.outline import read_script
from runners.servers.risk.syntax import Arithmetic, Array, Parameter, Script, Simple, Substitution, Word
from runners.servers.strict.nested import nested_script
from runners.servers.strict.prelude import EPILOGUE, PLAIN_OPTIONS, PRELUDE
from runners.servers.strict.statements import Block, Node, Pipeline, Unreadable, statements

_TESTS = frozenset({"[", "[[", "test", "(("})
_QUESTIONS = _TESTS | {"grep", "egrep", "fgrep", "pgrep", "cmp", "command", "which", "type", "id", "getent"}
_LEAVE_LOOP = frozenset({"break", "continue"})
_STATUS_IS_A_VALUE = frozenset({"((", "let", "read"})
_RUN_MORE_SCRIPT = frozenset({"eval", "source", "."})
_STOPS_READING = re.compile(r"\b(head|read)\b|grep\b.*\s(-\w*[qml]|--(quiet|silent|max))|\bsed\b.*q|awk\b.*exit", re.S)
_TESTS_STATUS = re.compile(r"(if|case|test|\[\[?|\(\()\s[^;\n]*\$(\?|{?PIPESTATUS)")
_SAVES_STATUS = re.compile(r"(local )?\w+=\(?\"?\$(\?|{?PIPESTATUS)")


class OnFailure(IntEnum):
    """What follows when a part fails, from the most lenient."""

    NOTHING = auto()
    """The command tests the status itself."""
    NOTE = auto()
    """It goes on, and fails later."""
    STOP = auto()


def strict(command: str, on_failure: OnFailure = OnFailure.STOP) -> str:
    """What to give the shell for this command. One simple command comes back as it is."""
    rewrite = _Rewrite(command)
    try:
        script, doubts = read_script(command, 0, portable=False)
        if doubts or command.endswith("\\"):
            raise Unreadable
        _Checks(rewrite, script).add_to_all(on_failure)
    except (Unreadable, TooLarge):
        return command if on_failure == OnFailure.NOTHING else PLAIN_OPTIONS + command
    return rewrite.result()


class _Rewrite:
    """The changes to one text, and what its scripts and their substitutions share."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.edits: list[tuple[int, int, str]] = []
        self.goes_on = False
        self.functions: list[tuple[_Checks, Node]] = []
        self.calls: dict[str, list[OnFailure]] = defaultdict(list)

    def result(self) -> str:
        has_checks = any(start == end for start, end, _ in self.edits)
        pieces = [PRELUDE] if has_checks else []
        done = 0
        for start, end, new in sorted(self.edits, key=lambda edit: edit[0]):
            pieces += [self._text[done:start], new]
            done = end
        return "".join([*pieces, self._text[done:], EPILOGUE if has_checks and self.goes_on else ""])


class _Checks:
    """Walks one script: the whole command, or a substitution in it."""

    def __init__(self, rewrite: _Rewrite, script: Script) -> None:
        self._rewrite = rewrite
        self._text = script.text
        self._offset = script.offset or 0
        self._statements = statements(script)
        self._last: Pipeline | None = None

    def add_to_all(self, on_failure: OnFailure) -> None:
        self._last = self._statements[-1] if self._statements else None
        self._block(self._statements, on_failure)
        # A function is checked as its most lenient call is. Callers are mostly defined later, so they come first.
        while self._rewrite.functions:
            checks, function = self._rewrite.functions.pop()
            if calls := self._rewrite.calls[function.words[0]]:
                checks._block(function.bodies[0], min(calls))

    def _block(self, block: Block, on_failure: OnFailure) -> None:
        for first, pipeline in enumerate(block):
            last = next(number for number in range(first, len(block)) if block[number].then in (";", "&"))
            if block[last].then == "&":  # nobody waits for it
                continue
            following = self._source(block[last + 1]) if block[last + 1 :] else ""
            if _is_tested(block[first : last + 1]) or _TESTS_STATUS.match(following):
                self._pipeline(pipeline, OnFailure.NOTHING, "PIPESTATUS" in following)
            elif _SAVES_STATUS.match(following):  # as in `work; status=$?; tidy up; exit $status`
                self._rewrite.goes_on = True
                self._pipeline(pipeline, min(on_failure, OnFailure.NOTE), "PIPESTATUS" in following)
            else:
                self._pipeline(pipeline, on_failure)

    def _pipeline(self, pipeline: Pipeline, on_failure: OnFailure, reads_pipestatus: bool = False) -> None:
        if reads_pipestatus:  # which any check would overwrite
            return
        if not self._hides_a_status(pipeline, on_failure):
            self._unwatched(pipeline, on_failure)
            return
        self._watch_from(pipeline.start)
        self._producers(pipeline.parts, on_failure)
        self._inside(pipeline.parts[-1], on_failure)
        check = "" if on_failure == OnFailure.NOTHING else f" || {_check(on_failure)}"
        self._insert(pipeline.end, f"; _aval_watched $?{check}; }}")

    def _hides_a_status(self, pipeline: Pipeline, on_failure: OnFailure) -> bool:
        last = pipeline.parts[-1]
        if on_failure == OnFailure.NOTHING:  # only `dump | gzip >file || exit` gains: a mere question keeps its answer
            return len(pipeline.parts) > 1 and not _asks(last) and not self._only_reads(pipeline)
        return len(pipeline.parts) > 1 or last.kind == "(" or any(map(_substitutions, last.simples))

    def _unwatched(self, pipeline: Pipeline, on_failure: OnFailure) -> None:
        if on_failure == OnFailure.NOTHING or pipeline is self._last:  # whose status is the script's
            for part in pipeline.parts:
                self._inside(part, on_failure)
        else:
            self._checked(pipeline.parts[0], on_failure, _check(on_failure, pipeline.parts[0]))

    def _producers(self, parts: list[Node], on_failure: OnFailure) -> None:
        """All parts of a pipe but the last.

        Where the reader may stop early, many programs exit with an error of their own rather than by SIGPIPE. A `cat`
        put in between tells whether that is what happened.
        """
        early = [number for number, part in enumerate(parts) if number and _STOPS_READING.search(self._source(part))]
        relayed = parts[: max(early, default=0)]
        if relayed:
            self._watch_from(relayed[0].start)
            for part in relayed:
                self._checked(part, self._for_output(part, on_failure), _check(OnFailure.NOTE))
            check = _check(OnFailure.NOTE, relayed[0])
            self._insert(relayed[-1].end, f" | _aval_relay; _aval_watched $? || {check}; }}")
        for part in parts[len(relayed) : -1]:
            self._checked(part, self._for_output(part, on_failure), _check(OnFailure.NOTE, part))

    def _for_output(self, producer: Node | Pipeline, on_failure: OnFailure) -> OnFailure:
        """To stop `(crontab -l; echo job) | crontab -` halfway would hand its reader less than a plain shell does."""
        return min(on_failure, OnFailure.NOTE) if self._only_reads(producer) else on_failure

    def _checked(self, node: Node, on_failure: OnFailure, check: str) -> None:
        has_own_status = node.kind == "simple" or any(simple.redirects for simple in node.simples)
        if _program(node) in _STATUS_IS_A_VALUE or not (has_own_status or on_failure == OnFailure.NOTHING):
            self._inside(node, on_failure)
            return
        self._insert(node.start, "{ ")
        self._inside(node, on_failure)
        # `||` keeps `$_` as it is, but would turn off the script's own `set -e` in all that the command holds.
        holders = _RUN_MORE_SCRIPT | {function.words[0] for _, function in self._rewrite.functions}
        holds_more = node.kind != "simple" or _program(node) in holders
        self._insert(node.end, f"; {check}; }}" if holds_more else f" || {check}; }}")

    def _inside(self, node: Node, on_failure: OnFailure) -> None:
        if node.kind == "function":
            self._rewrite.functions.append((self, node))
            return
        self._rewrite.calls[_program(node)].append(on_failure)
        for simple in node.simples:
            self._words(simple, OnFailure.NOTHING if _program(node) in _TESTS else on_failure)
        for condition in node.conditions:
            self._block(condition, OnFailure.NOTHING)
        for body in node.bodies:
            if node.kind in ("for", "while", "until") and on_failure != OnFailure.NOTHING:
                self._loop_body(body, on_failure)
            else:
                self._block(body, on_failure)

    def _loop_body(self, body: Block, on_failure: OnFailure) -> None:
        """It ends in `:`, since a last `[ -f x ] && ...` that says no would give the loop its status.

        After a last `try && break` that status is the truth: no try worked.
        """
        if not body or body[0].is_negated or body[-1].then == "&" or _program(body[-1].parts[0]) == "break":
            self._block(body, on_failure)
            return
        self._insert(body[0].start, "{ ")
        self._block(body, on_failure)
        self._insert(body[-1].end, "; :; }")

    def _words(self, simple: Simple, on_failure: OnFailure) -> None:
        nested = nested_script(simple)
        if nested and (script := strict(nested.text, on_failure)) != nested.text:
            start = self._offset + nested.word.start
            self._rewrite.edits.append((start, start + len(nested.word.source), nested.written(script)))
        for substitution in _substitutions(simple, but=nested.word if nested else None):
            checks = _Checks(self._rewrite, substitution.script)
            outcomes = [checks._for_output(pipeline, on_failure) for pipeline in checks._statements]
            checks._block(checks._statements, max(outcomes, default=on_failure))

    def _only_reads(self, piece: Node | Pipeline) -> bool:
        return rate(self._source(piece)).level == Level.READ

    def _source(self, piece: Node | Pipeline) -> str:
        return self._text[piece.start : piece.end]

    def _watch_from(self, at: int) -> None:
        """`&& :` passes `$?` on without tripping the script's own `set -e`."""
        self._insert(at, f"{{ _aval_watch {secrets.token_hex(6)} && :; ")

    def _insert(self, at: int, text: str) -> None:
        """The text has no quote or backslash, so it means the same between backticks and in a here-document."""
        self._rewrite.edits.append((self._offset + at, self._offset + at, text))


def _is_tested(chain: Block) -> bool:
    """Whether the status of the first pipeline in a chain of `&&` and `||` only picks the way on."""
    first = chain[0]
    is_question = first.then == "&&" and (_asks(first.parts[-1]) or _program(chain[-1].parts[0]) in _LEAVE_LOOP)
    return first.is_negated or is_question or any(pipeline.then == "||" for pipeline in chain)


def _asks(node: Node) -> bool:
    is_about_unit = _program(node) == "systemctl" and any(word.startswith("is-") for word in node.words)
    return is_about_unit or _program(node) in _QUESTIONS


def _check(on_failure: OnFailure, node: Node | None = None) -> str:
    function = "_aval_stop" if on_failure == OnFailure.STOP else "_aval_note"
    name = _program(node) if node else ""
    return f"{function} $? {name}" if re.fullmatch(r"[\w./+-]+", name) else f"{function} $?"


def _program(node: Node) -> str:
    """The name that a person would know a simple command by."""
    if node.kind != "simple":
        return ""
    return next((word for word in node.words if word != "sudo" and not re.match(r"\w+\+?=|-", word)), "")


def _substitutions(simple: Simple, but: Word | None = None) -> list[Substitution]:
    """Those that can be checked: not `$(<file)`, which is no command, nor `>(...)`, which nobody waits for."""
    words = [*simple.words, *(redirect.target for redirect in simple.redirects)]
    found = (substitution for word in words if word is not but for substitution in _substitutions_in(word))
    return [each for each in found if each.script.offset is not None and not re.match(r">|(\$\(|`)\s*<", each.source)]


def _substitutions_in(word: Word) -> Iterator[Substitution]:
    for part in word.parts:
        match part:
            case Substitution():
                yield part
            case Parameter(operand=Word() as inner) | Arithmetic(expression=inner):
                yield from _substitutions_in(inner)
            case Array():
                for item in part.items:
                    yield from _substitutions_in(item)
