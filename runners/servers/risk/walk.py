"""Walks a script's parse tree, following its variables, and keeps the worst rating of its parts."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from runners.servers.risk.call import Call, Notes
from runners.servers.risk.expansion import Expander
from runners.servers.risk.judge import judge, program_name
from runners.servers.risk.levels import BLOCKED, READ, RISKY, Level, Rating, Rule
from runners.servers.risk.limits import check_depth, check_length, check_parts
from runners.servers.risk.outline import read_script
from runners.servers.risk.redirects import rate_redirects
from runners.servers.risk.rules import deciding_rule
from runners.servers.risk.scope import Scope
from runners.servers.risk.syntax import Script, Simple, Word
from runners.servers.risk.values import DATA, TRUSTED, WORDS, shown, steerable

_BASH = Language(tree_sitter_bash.language())
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


class Survey:
    """One rating in progress."""

    def __init__(self, command: str, rules: Sequence[Rule]) -> None:
        self.notes = Notes(command)
        self.rules = rules
        self.worst = Rating(READ, "It only reads.")
        self.depth = 0
        self.parts = 0
        self.characters = 0

    def rate(self) -> Rating:
        notes = self.notes
        check_length(len(notes.text))
        text, hidden = _CONTROL.subn("\ufffd", notes.text)
        self.run_text(text, Scope(), DATA, portable=False)
        if hidden:
            self.report(RISKY, "", "holds control characters")
        if notes.named_secret and notes.blind_reader:
            self.report(RISKY, notes.blind_reader, f"may read secrets from {shown(notes.named_secret, 40)}")
        return self.worst

    def report(self, level: Level, part: str, what: str) -> None:
        if level > self.worst.level:
            self.worst = Rating(level, f"`{shown(part)}` {what}." if part else f"The command {what}.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        check_depth(self.depth)
        yield
        self.depth -= 1

    def count(self, characters: int = 0) -> None:
        """Loops and variables multiply the work, so it is counted as it is done."""
        self.parts += 1
        self.characters += characters
        check_parts(self.parts // 2)
        check_length(self.characters // 8)

    def run_text(self, text: str, scope: Scope, stdin: str, portable: bool) -> str:
        self.count(len(text))
        script, doubts = read_script(text, self.depth, portable)
        output = self.run_script(script, scope, stdin)
        if steerable(text):
            self.report(RISKY, text, "is run as a script, and part of it is unknown")
        for doubt in doubts[:1]:
            self.report(RISKY, "", doubt)
        return output

    def run_script(self, script: Script, scope: Scope, stdin: str = DATA) -> str:
        with self.nested():
            return _Walk(self, script).start(scope, stdin)

    def run(self, argv: Sequence[str], scope: Scope, stdin: str) -> str:
        if not argv:
            return ""
        self.count(sum(map(len, argv)) + 8 * len(argv))
        call = Call(self, argv, scope, stdin)
        with self.nested():
            judge(call)
        if self.rules and (rule := deciding_rule(self.rules, [argv, [program_name(argv[0]), *argv[1:]]], call.level)):
            because = f": {rule.reason.rstrip('.')}" if rule.reason else ""
            call.level, call.what = rule.level, f"is rated {rule.level} by a team rule{because}"
        if call.level is not READ:
            self.report(call.level, " ".join(argv), call.what)
        return call.output


class _Walk:
    """The walk over one script. Each visit returns what is known of the node's output."""

    def __init__(self, survey: Survey, script: Script) -> None:
        self.survey = survey
        self.script = script

    def start(self, scope: Scope, stdin: str) -> str:
        if self.script.outline == ["c0"]:
            return self.simple(self.script.simples[0], scope, stdin)
        root = Parser(_BASH).parse(" ".join(self.script.outline).encode()).root_node
        if not root.has_error:
            return self.sequence(root, scope)
        # Bash runs the lines before a syntax error, so their commands still count.
        for simple in self.script.simples:
            self.simple(simple, scope, DATA)
        self.survey.report(RISKY, "", "is not valid shell syntax")
        return DATA

    def visit(self, node: Node, scope: Scope, stdin: str = DATA) -> str:
        if node.type == "command" and node.child_count == 1:
            return self.simple(self.simple_at(node), scope, stdin)
        if visitor := _UNDERSTOOD.get(node.type):
            with self.survey.nested():
                return visitor(self, node, scope) or DATA
        self.survey.report(RISKY, "", "uses shell syntax that is not understood")
        for number in re.findall(rb"c(\d+)", node.text or b""):
            self.simple(self.script.simples[int(number)], scope, DATA)
        return DATA

    def simple_at(self, node: Node | None) -> Simple:
        assert node is not None and node.text is not None
        return self.script.simples[int(node.text.lstrip(b">c"))]

    def expander(self, scope: Scope) -> Expander:
        return Expander(Call(self.survey, (), scope), self.survey.run_script)

    def simple(self, simple: Simple, scope: Scope, stdin: str) -> str:
        self.survey.count()
        # A failed redirect skips the command, and with it the command's assignments.
        inner = scope.branch() if simple.redirects and simple.words else scope
        expander = self.expander(inner)
        words = simple.words
        count = next((at for at, word in enumerate(words) if not _ASSIGNMENT.match(word.source)), len(words))
        argvs = self.arguments(words[count:], expander)
        for word in words[:count]:
            self.assign(word, expander, for_command=count < len(words))
        stdin, diverted = rate_redirects(simple.redirects, expander, argvs[0], stdin)
        outputs = set()
        for argv in argvs:
            variant = inner.branch() if len(argvs) > 1 else inner
            outputs.add(self.survey.run(argv, variant, stdin))
            if variant is not inner:
                inner.merge(variant)
        if inner is not scope:
            scope.merge(inner)
        if len(outputs) > 1 or diverted:
            return TRUSTED if outputs <= {TRUSTED, ""} else DATA
        return outputs.pop()

    def arguments(self, words: list[Word], expander: Expander) -> list[list[str]]:
        first = words[0].source if words else ""
        if first == "((":
            expander.argvs(words)
            return [[":"]]
        if first == "export" and all(_ASSIGNMENT.match(word.source) for word in words[1:]):
            for word in words[1:]:
                self.assign(word, expander, exported=True)
            return [["export"] if len(words) == 1 else [":"]]
        return expander.argvs(words)

    def assign(self, word: Word, expander: Expander, for_command: bool = False, exported: bool = False) -> None:
        name, _, _ = word.source.partition("=")
        values = tuple(value.partition("=")[2] for value in expander.values(word))
        if name.endswith("+"):
            name = name[:-1]
            values = tuple(old + new for old in expander.scope.get(name) for new in values)
        if not (for_command and name == "IFS"):
            expander.call.assign(name, values, exported=exported or for_command, surely=not for_command)

    def sequence(self, node: Node, scope: Scope) -> str:
        outputs = []
        children = node.children
        for child, following in zip(children, [*children[1:], None], strict=False):
            if following is not None and following.type == "&":
                outputs.append(self.background(child, scope))
            elif child.is_named:
                outputs.append(self.visit(child, scope))
        return outputs[0] if len(outputs) == 1 else DATA

    def background(self, node: Node, scope: Scope) -> str:
        self.visit(node, scope.subshell())
        if not any(word.source == "wait" for word in self.script.simples[-1].words[:1]):
            self.survey.report(RISKY, "", "leaves a process running in the background")
        return DATA

    def subshell(self, node: Node, scope: Scope) -> str:
        return self.sequence(node, scope.subshell())

    def pipeline(self, node: Node, scope: Scope) -> str:
        output = DATA
        for child in _flatten(node):
            if child.is_named:
                output = self.visit(child, scope.subshell(), output)
            elif child.type == "|&":
                output = DATA
        return output

    def chain(self, node: Node, scope: Scope) -> None:
        """`a && b || c`: what follows `&&` sees all before it; what follows `||` may see any of it."""
        first, *rest = _flatten(node)
        self.visit(first, scope)
        running = scope.branch()
        for operator, child in zip(rest[::2], rest[1::2], strict=True):
            if operator.type == "||":
                running = scope.branch()
            self.visit(child, running)
            scope.merge(running)
            if operator.type == "||":
                running = scope.branch()

    def choice(self, node: Node, scope: Scope) -> None:
        """`if` and `case`, of whose branches any may run."""
        running = scope.branch()
        for child in node.children:
            if child.type in ("word", "extglob_pattern"):
                self.expander(running).argvs(self.simple_at(child).words)
            elif child.type in ("elif_clause", "else_clause", "case_item"):
                self.visit(child, scope)
            elif child.next_sibling is not None and child.next_sibling.type == "&":
                self.background(child, running)
            elif child.is_named:
                self.visit(child, running)
            scope.merge(running)

    def for_loop(self, node: Node, scope: Scope) -> None:
        variable, *items = self.simple_at(node.child_by_field_name("variable")).words
        body = node.named_children[-1]
        expander = self.expander(scope)
        if variable.source == "((":
            self.repeat(scope, lambda inner: (self.expander(inner).argvs([variable]), self.visit(body, inner)))
            return
        found = [item for argv in expander.argvs(items[1:]) for item in argv] if items else scope.get("@")
        values = tuple(DATA if WORDS in item else item for item in found) or ("",)

        def one_pass(inner: Scope) -> None:
            Call(self.survey, (), inner).assign(variable.source, values)
            self.visit(body, inner)

        scope.allow(variable.source, values)
        self.repeat(scope, one_pass)

    def while_loop(self, node: Node, scope: Scope) -> None:
        self.repeat(scope, lambda inner: self.sequence(node, inner))

    def repeat(self, scope: Scope, one_pass: Callable[[Scope], object]) -> None:
        """Rates a loop's body again until it has seen every value that an earlier pass can leave behind."""
        widened: set[str] = set()
        first = True
        while True:
            before, start = dict(scope.variables), len(scope.history)
            one_pass(scope.branch())
            for name, values in dict.fromkeys(scope.history[start:]):
                scope.allow(name, values)
            changed = {name for name, values in scope.variables.items() if before.get(name) != values} - widened
            if not changed:
                return
            if not first:
                widened |= changed
                for name in changed:
                    scope.allow(name, (DATA,))
            first = False

    def redirected(self, node: Node, scope: Scope) -> None:
        body, *redirects = node.named_children
        start = scope.subshell()
        branch = scope.branch()
        self.visit(body, branch)
        scope.merge(branch)
        # The parser hangs the redirect of `cd /x && { a; } >f` on the whole list.
        start.merge(scope)
        for redirect in redirects:
            simple = self.simple_at(redirect)
            rate_redirects(simple.redirects, self.expander(start), ["(...)"], DATA)
            if simple.words:
                self.survey.report(RISKY, "", "is not valid shell syntax")

    def function(self, node: Node, scope: Scope) -> None:
        name = self.simple_at(node.child_by_field_name("name")).words[0].source
        body = node.named_children[1]
        inside = [self.script.simples[int(number)] for number in re.findall(rb"c(\d+)", body.text or b"")]
        calls = sum(word.source == name for simple in inside for word in simple.words[:1])
        if calls > 1 or (calls and re.search(rb" [&|] ", body.text or b"")):
            self.survey.report(BLOCKED, f"{name}()", "is a fork bomb")
        inner = scope.branch()
        inner.set("@", (DATA,))
        for child in node.named_children[1:]:
            if child.type == "file_redirect":
                self.simple(self.simple_at(child), inner, DATA)
            else:
                self.visit(child, inner)
        scope.merge(inner)
        self.survey.report(RISKY, f"{name}()", "defines a function, which can stand in for any program")


def _flatten(node: Node) -> list[Node]:
    """The commands and operators of a list or a pipeline, which the parser nests in pairs."""
    flat, waiting = [], [node]
    while waiting:
        current = waiting.pop()
        if current.type == node.type:
            waiting += reversed(current.children)
        else:
            flat.append(current)
    return flat


_UNDERSTOOD: dict[str, Callable[[_Walk, Node, Scope], str | None]] = {
    "compound_statement": _Walk.sequence,
    "do_group": _Walk.sequence,
    "negated_command": _Walk.sequence,
    "subshell": _Walk.subshell,
    "pipeline": _Walk.pipeline,
    "list": _Walk.chain,
    "if_statement": _Walk.choice,
    "elif_clause": _Walk.choice,
    "else_clause": _Walk.choice,
    "case_statement": _Walk.choice,
    "case_item": _Walk.choice,
    "for_statement": _Walk.for_loop,
    "while_statement": _Walk.while_loop,
    "redirected_statement": _Walk.redirected,
    "function_definition": _Walk.function,
}
