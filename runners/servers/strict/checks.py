"""Puts a check of its exit status after each part of a command. The command's own words stay as they are.

`set -e -o pipefail` would not do: it misses `a && b; c` and `echo "$(a)"`, it fails `yes | head -1` and turns
`if yes | grep -q y` around, and it reaches no other shell.
"""

import logging
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from runners.risk.limits import TooLarge
from runners.risk.outline import read_script
from runners.risk.parts import only_reads
from runners.risk.syntax import Script, Simple, Substitution
from runners.servers.strict import meaning
from runners.servers.strict.nested import EXPANSION, Edit, nested_script
from runners.servers.strict.plain import leans_on_shell_state, plain_options, stands_in
from runners.servers.strict.prelude import PRELUDE
from runners.servers.strict.statements import Block, Node, Pipeline, Unreadable, expansions, statements

log = logging.getLogger(__name__)

_MAX_BYTES = 120_000
"""Linux takes 128 kB for one argument."""
_NO_MARK = "none"


class Use(IntEnum):
    """What becomes of a part's exit status."""

    NONE = auto()
    RESULT = auto()
    """It is the whole command's."""
    BRANCH = auto()
    """It decides what runs next."""


@dataclass(frozen=True)
class Place:
    """Where a part stands."""

    use: Use = Use.RESULT
    is_tested: bool = False
    """Within something whose failure the script handles, as in `{ ...; } || rollback`."""
    in_writer: bool = False
    leave: str = "exit"
    """How to skip the rest after a failure: `exit`, `return` or `break`."""
    loops: int = 0
    """How many loops that `break` has to end."""


def strict(command: str) -> str:
    """What to give the shell for this command. One simple command comes back as it is."""
    return _with_checks(command, Place()) or plain_options(command, must_go_on=False) + command


def _with_checks(text: str, place: Place) -> str | None:
    """None if the text has to be left alone."""
    try:
        script, doubts = read_script(text, 0, portable=False)
        if doubts or text.endswith("\\") or leans_on_shell_state(script):
            return None
        rewrite = _Rewrite(text)
        rewrite.script(script, place)
        # A script for another shell was held against its own original, and must stay one word here.
        checked = _edited(text, rewrite.checks)
        result = _edited(text, rewrite.checks + rewrite.nested_scripts)
        if not stands_in(script, checked) or _shape(result) != _shape(checked):
            return None
    except (Unreadable, TooLarge):
        return None
    except Exception:
        log.exception("Could not put checks in a command")
        return None
    if rewrite.checks:
        result = PRELUDE + result
    return result if len(result.encode()) < _MAX_BYTES else None


def _shape(text: str) -> object:
    script, doubts = read_script(text, 0, portable=False)
    return doubts, script.outline, [len(simple.words) for simple in script.simples]


def _edited(text: str, edits: list[Edit]) -> str:
    pieces = []
    done = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[0]):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


class _Rewrite:
    """The changes to one text. A check has no backslash, so it means the same between backticks."""

    def __init__(self, text: str) -> None:
        self.checks: list[Edit] = []
        self.nested_scripts: list[Edit] = []
        self._text = text
        self._last: Pipeline | None = None
        self._functions: list[Node] = []
        self._asking_functions: set[str] = set()
        self._calls: dict[str, list[Place]] = defaultdict(list)

    def script(self, script: Script, place: Place) -> None:
        block = statements(script)
        if place.in_writer and len(script.simples) > 1 and block[-1].then != "&":
            mark = secrets.token_hex(6)
            self._writer(block, _start_of(script, block), place, mark, f"; _aval_take $? {mark}")
        else:
            self._last = block[-1] if block else None
            self._block(block, place)
        # One that is never called by name, such as a trap's, stays as it is.
        while called := [function for function in self._functions if self._calls[function.words[0]]]:
            self._functions.remove(called[-1])
            self._function(called[-1])

    def _function(self, function: Node) -> None:
        name = function.words[0]
        calls = self._calls[name]
        body = function.bodies[0][0].parts[0]
        if all(call.is_tested for call in calls) and only_reads(body.source):
            return
        if len(re.findall(rf"(?<![\w./-]){re.escape(name)}(?![\w./-])", self._text)) > len(calls) + 1:
            calls = [*calls, Place(Use.BRANCH)]  # it may be called in a place that has no checks
        place = Place(
            use=max(call.use for call in calls),
            is_tested=any(call.is_tested for call in calls),
            in_writer=any(call.in_writer for call in calls),
            leave="return",
        )
        self._inside(body, place, mark=None)

    def _block(self, block: Block, place: Place) -> None:
        start = 0
        for end, pipeline in enumerate(block, 1):
            if pipeline.then == ";":
                self._chain(block[start:end], block[end:], place)
            if pipeline.then in (";", "&"):  # nobody waits for a job in the background
                start = end

    def _chain(self, chain: Block, rest: Block, place: Place) -> None:
        """Pipelines that are joined by `&&` and `||`."""
        use = place.use
        if rest:
            use = Use.BRANCH if "$?" in rest[0].source else Use.NONE
        if len(chain) > 1 and chain[-2].then == "||" and chain[-1].source in ("true", ":"):  # any failure is fine
            return
        for number, pipeline in enumerate(chain):
            if self._is_question(pipeline) or meaning.is_tested(chain[number:], rest):
                self._tested(pipeline, place)
            else:
                self._untested(pipeline, replace(place, use=use if pipeline is chain[-1] else Use.BRANCH))
        if not rest and use == Use.NONE and any(map(self._is_question, chain)):
            self._insert(chain[-1].end, " || :")  # or a no would be the status of the loop or subshell around it

    def _is_question(self, pipeline: Pipeline) -> bool:
        """Whether a status other than 0 only says no."""
        last = pipeline.parts[-1]
        asks = meaning.asks(last) or meaning.program(last) in self._asking_functions
        return pipeline.is_negated or meaning.gives_a_value(last) or (pipeline.then == "&&" and asks)

    def _tested(self, pipeline: Pipeline, place: Place) -> None:
        """A question keeps its answer. A change gives the script a failure if any part of it fails."""
        last = pipeline.parts[-1]
        if meaning.asks(last) or only_reads(pipeline.source):
            return
        place = replace(place, use=Use.BRANCH, is_tested=True)
        if len(pipeline.parts) > 1 or last.kind in ("simple", "(", "function") or meaning.jumps_out(last):
            self._tested_parts(pipeline, place)
            return
        # A loop of one round, so that `break` can skip the rest of the group.
        self._insert(pipeline.start, "{ for _aval_once in 1; do ")
        self._tested_parts(pipeline, replace(place, leave="break", loops=1))
        self._insert(pipeline.end, "; _aval_status=$?; done; _aval_same; }")

    def _tested_parts(self, pipeline: Pipeline, place: Place) -> None:
        mark = _new_mark(pipeline)
        if mark:
            self._insert(pipeline.start, "{ ")
        self._parts(pipeline, place, mark)
        if mark:
            self._insert(pipeline.end, f"{_end_of(pipeline)} _aval_take $? {mark}; }}")

    def _untested(self, pipeline: Pipeline, place: Place) -> None:
        mark = _new_mark(pipeline)
        last = pipeline.parts[-1]
        if last.kind == "function" or (pipeline is self._last and not mark):
            self._parts(pipeline, place, mark)
            return
        self._insert(pipeline.start, "{ ")
        self._parts(pipeline, place, mark)
        kind = "changes" if place.is_tested else meaning.kind(pipeline)
        name = meaning.program(last)
        if name in ("[", "[["):
            name = "test"
        if place.is_tested or not re.fullmatch(r"\w[\w.+-]*", name):
            name = ""
        leave = f"break {place.loops}" if place.leave == "break" else f"{place.leave} $_aval_status"
        same = " _aval_same;" if place.use == Use.BRANCH else ""
        check = f"_aval_ok $? {mark or _NO_MARK} {kind} {name} || {leave};{same}"
        self._insert(pipeline.end, f"{_end_of(pipeline)} {check} }}")

    def _parts(self, pipeline: Pipeline, place: Place, mark: str | None) -> None:
        *writers, last = pipeline.parts
        for number, writer in enumerate(writers, 1):
            if mark and not meaning.is_cut_off(writer, pipeline.parts[number:]):
                alone = Pipeline([writer], writer.source)
                self._writer([alone], writer.start, replace(place, use=Use.NONE), mark)
        self._inside(last, replace(place, leave="exit") if writers else place, mark)

    def _substitution(self, substitution: Substitution, place: Place, mark: str) -> None:
        block = statements(substitution.script)
        if not block or block[-1].then == "&":
            return
        start = _start_of(substitution.script, block)
        if re.search(r"(?<!<)<<(?!<)", substitution.source):
            # In a substitution, bash 5.2 drops a `;` that follows a here-document. So all goes before the text.
            options = plain_options(substitution.source, must_go_on=False)
            self._insert(start, f"trap '[ $? = 0 ] || _aval_mark 1 {mark}' EXIT; {options}")
        else:
            self._writer(block, start, place, mark)

    def _writer(self, block: Block, start: int, place: Place, mark: str, after: str = "") -> None:
        self._insert(start, f"{{ ( _aval_writer $? {mark}; ")
        self._block(block, replace(place, in_writer=True, leave="exit"))
        self._insert(block[-1].end, f"{_end_of(block[-1])} ) || _aval_mark $? {mark}{after}; }}")

    def _inside(self, node: Node, place: Place, mark: str | None) -> None:
        if node.kind == "function":
            self._functions.append(node)
            if meaning.asks(node.bodies[0][0].parts[0]):
                self._asking_functions.add(node.words[0])
            return
        self._calls[meaning.program(node)].append(place)
        for simple in node.simples:
            self._nested_script(simple, node.offset, place)
        if mark:
            # Only an assignment passes a substitution's status on.
            use = Use.NONE if meaning.program(node) or node.kind != "simple" else place.use
            for substitution in _substitutions(node):
                self._substitution(substitution, replace(place, use=use), mark)
        if node.kind == "(":
            place = replace(place, leave="exit")
        if node.is_loop:
            place = replace(place, loops=place.loops + 1, use=Use.BRANCH if place.use == Use.BRANCH else Use.NONE)
        for pipeline in (pipeline for condition in node.conditions for pipeline in condition):
            self._tested(pipeline, place)
        for body in node.bodies:
            self._block(body, place)

    def _nested_script(self, simple: Simple, offset: int, place: Place) -> None:
        nested = nested_script(simple)
        if not nested:
            return
        script = _with_checks(nested.text, replace(place, leave="exit")) if nested.takes_checks else None
        if script is None:
            edits = nested.prefixed(plain_options(nested.text, must_go_on=place.in_writer))
        else:
            edits = nested.replaced(script) if script != nested.text else []
        self.nested_scripts += [(offset + start, offset + end, new) for start, end, new in edits]

    def _insert(self, at: int, text: str) -> None:
        self.checks.append((at, at, text))


def _new_mark(pipeline: Pipeline) -> str | None:
    """A name for its writers' mark, if it has writers."""
    if len(pipeline.parts) > 1 or _substitutions(pipeline.parts[0]):
        return secrets.token_hex(6)
    return None


def _start_of(script: Script, block: Block) -> int:
    """Before a first `!` or `time`."""
    return min(block[0].start, (script.offset or 0) + script.spans[0][0])


def _end_of(pipeline: Pipeline) -> str:
    """What the outer shell expands may end in a comment or a `;`, after which only a new line is safe."""
    return "\n" if EXPANSION in pipeline.parts[-1].source.rpartition("\n")[2] else ";"


def _substitutions(node: Node) -> list[Substitution]:
    """Those to check: not in a test, nor `$(<file)`, which is no command, nor `>(...)`, which nobody waits for."""
    if meaning.program(node) in ("[", "[[", "test", "(("):
        return []
    found = [part for simple in node.simples for part in expansions(simple) if isinstance(part, Substitution)]
    return [each for each in found if each.script.offset is not None and not re.match(r">|(\$\(|`)\s*<", each.source)]
