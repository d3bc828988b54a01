"""Walks a script's parse tree, following its variables from one simple command to the next."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile, zip_longest

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from runners.risk.call import Call, Shell
from runners.risk.catalog import catalog, find
from runners.risk.expansion import Expander
from runners.risk.levels import BLOCKED, RISKY
from runners.risk.redirects import rate_redirects
from runners.risk.scope import Scope, Values
from runners.risk.syntax import Script, Simple, Word
from runners.risk.values import DATA, NAME, TRUSTED, WORDS

_BASH = Language(tree_sitter_bash.language())
_PLACEHOLDER = re.compile(rb"c(\d+)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)


class _Misread(Exception):
    """The tree holds something that is not understood."""


@dataclass
class Walk:
    """The walk over one script. Each visit returns what is known of the node's output."""

    survey: Shell
    script: Script

    def start(self, scope: Scope, stdin: str) -> str:
        if self.script.outline == ["c0"]:
            return self.simple(self.script.simples[0], scope, stdin)
        root = Parser(_BASH).parse(" ".join(self.script.outline).encode()).root_node
        if not root.has_error:
            with suppress(_Misread):
                return self.sequence(root, scope, DATA)
        # Bash runs the lines before a syntax error, so their commands still count.
        for simple in self.script.simples:
            self.simple(simple, scope, DATA)
        self.survey.report(RISKY, "", "has shell syntax that is invalid or not understood")
        return DATA

    def visit(self, node: Node, scope: Scope, stdin: str = DATA) -> str:
        if node.type == "command":
            return self.simple(self.simple_at(node), scope, stdin)
        if node.type not in _UNDERSTOOD:
            raise _Misread
        with self.survey.nested():
            return _UNDERSTOOD[node.type](self, node, scope, stdin) or DATA

    def simple_at(self, node: Node | None) -> Simple:
        text = node.text if node and node.text else b""
        match = _PLACEHOLDER.fullmatch(text.removeprefix(b">"))
        if not match:
            raise _Misread
        return self.script.simples[int(match[1])]

    def words_at(self, node: Node | None) -> list[Word]:
        simple = self.simple_at(node)
        if simple.redirects or not simple.words:
            raise _Misread
        return simple.words

    def expander(self, scope: Scope) -> Expander:
        return Expander(Call(self.survey, (), scope))

    def simple(self, simple: Simple, scope: Scope, stdin: str) -> str:
        self.survey.count()
        # A failed redirect skips the command, and with it the command's assignments.
        inner = scope.branch() if simple.redirects and simple.words else scope
        expander = self.expander(inner)
        assignments = list(takewhile(lambda word: _ASSIGNMENT.match(word.source), simple.words))
        command = simple.words[len(assignments) :]
        argvs = self.arguments(command, expander)
        for word in assignments:
            if not (word.source.startswith("IFS=") and argvs[0][:1] == ["read"]):
                self.assign(word, expander, for_command=bool(command))
        stdin, diverted = rate_redirects(simple.redirects, expander, argvs[0], stdin)
        outputs = self.variants(argvs, inner, stdin) if len(argvs) > 1 else {self.run(argvs[0], inner, stdin)}
        if inner is not scope:
            scope.merge(inner)
        if len(outputs) > 1 or diverted:
            return TRUSTED if outputs <= {TRUSTED, ""} else DATA
        return outputs.pop()

    def run(self, argv: list[str], scope: Scope, stdin: str) -> str:
        """Rates a function's body if it is sure to be what the first word names, or else the program."""
        definitions = scope.variables.get(f"{argv[0]}()", ()) if argv else ()
        if len(definitions) != 1 or not definitions[0].isdigit():
            return self.survey.run(argv, scope, stdin)
        self.survey.notes.functions[int(definitions[0])](scope, tuple(argv[1:]))
        return DATA

    def variants(self, argvs: list[list[str]], scope: Scope, stdin: str) -> set[str]:
        """Rates each form that a command may take, and returns their outputs."""
        notes = self.survey.notes
        proviso = notes.proviso
        unknowns = "".join(argvs[0]).count(TRUSTED)
        outputs = set()
        branches = [scope.branch() for _ in argvs]
        for argv, branch in zip(argvs, branches, strict=True):
            emptied = "".join(argv).count(TRUSTED) < unknowns
            notes.proviso = ", if a variable in the command is empty" if emptied else proviso
            outputs.add(self.run(argv, branch, stdin))
            scope.merge(branch)
        notes.proviso = proviso
        return outputs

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
        expander.call.assign(name, values, exported=exported or for_command, surely=not for_command)

    def sequence(self, node: Node, scope: Scope, stdin: str) -> str:
        outputs: list[str] = []
        for child, following in zip_longest(node.children, node.children[1:]):
            if following is not None and following.type == "&":
                outputs.append(self.background(child, scope))
            elif child.is_named:
                given = NAME if stdin == NAME and not outputs else DATA
                outputs.append(self.visit(child, scope, given))
        return outputs[0] if len(outputs) == 1 else DATA

    def background(self, node: Node, scope: Scope) -> str:
        self.visit(node, scope.subshell())
        if not any(word.source == "wait" for word in self.script.simples[-1].words[:1]):
            self.survey.report(RISKY, "", "leaves a process running in the background")
        return DATA

    def subshell(self, node: Node, scope: Scope, stdin: str) -> str:
        return self.sequence(node, scope.subshell(), stdin)

    def pipeline(self, node: Node, scope: Scope, stdin: str) -> str:
        notes = self.survey.notes
        outer = notes.filters
        children = _flatten(node)  # a command, a pipe, a command...
        stages = [*map(self.written, children[::2]), *outer]
        output = DATA
        for at, child in enumerate(children):
            if child.is_named:
                notes.filters = stages[at // 2 + 1 : at // 2 + 4]
                output = self.visit(child, scope.subshell(), output)
            elif child.type == "|&":
                output = DATA
        notes.filters = outer
        return output

    def written(self, node: Node) -> list[str]:
        """A simple command's words as they are written, without their outer quotes."""
        return [word.source.strip("'\"") for word in self.simple_at(node).words] if node.type == "command" else []

    def chain(self, node: Node, scope: Scope, stdin: str) -> None:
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

    def choice(self, node: Node, scope: Scope, stdin: str) -> None:
        """`if` and `case`, of whose branches any may run."""
        running = scope.branch()
        for child in node.children:
            if child.type in ("word", "extglob_pattern"):
                self.expander(running).argvs(self.words_at(child))
            elif child.type in ("elif_clause", "else_clause", "case_item"):
                self.visit(child, scope)
            elif child.next_sibling is not None and child.next_sibling.type == "&":
                self.background(child, running)
            elif child.is_named:
                self.visit(child, running)
            scope.merge(running)

    def for_loop(self, node: Node, scope: Scope, stdin: str) -> None:
        variable, *items = self.words_at(node.child_by_field_name("variable"))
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

    def while_loop(self, node: Node, scope: Scope, stdin: str) -> None:
        self.repeat(scope, lambda inner: self.sequence(node, inner, stdin))

    def repeat(self, scope: Scope, one_pass: Callable[[Scope], object]) -> None:
        """Rates a loop's body again until it has seen every value that an earlier pass can leave behind."""
        widened: set[str] = set()
        first = True
        while True:
            before = dict(scope.variables)
            start = len(scope.history)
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

    def redirected(self, node: Node, scope: Scope, stdin: str) -> None:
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
                raise _Misread

    def function(self, node: Node, scope: Scope, stdin: str) -> None:
        name = self.words_at(node.child_by_field_name("name"))[0].source
        body = node.named_children[1]
        inside = [self.script.simples[int(number)] for number in _PLACEHOLDER.findall(body.text or b"")]
        calls = sum(word.source == name for simple in inside for word in simple.words[:1])
        if calls > 1 or (calls and re.search(rb" [&|] ", body.text or b"")):
            self.survey.report(BLOCKED, f"{name}()", "is a fork bomb")

        def call(caller: Scope, arguments: Values) -> None:
            inner = caller.branch()
            for position in [name for name in inner.variables if name.isdigit() and name != "0"]:
                del inner.variables[position]
            inner.set("@", arguments or ("",))
            for child in node.named_children[1:]:
                if child.type == "file_redirect":
                    self.simple(self.simple_at(child), inner, DATA)
                else:
                    self.visit(child, inner)
            caller.merge(inner)

        call(scope, (DATA,))
        if calls or not name.isidentifier() or name.startswith("command_not_found") or find(catalog(), name):
            self.survey.report(RISKY, f"{name}()", "defines a function that stands in for a program, or calls itself")
        else:
            scope.set(f"{name}()", (str(len(self.survey.notes.functions)),))
            self.survey.notes.functions.append(call)


def _flatten(node: Node) -> list[Node]:
    """The commands and operators of a list or a pipeline, which the parser nests in pairs."""
    flat = []
    waiting = [node]
    while waiting:
        current = waiting.pop()
        if current.type == node.type:
            waiting += reversed(current.children)
        else:
            flat.append(current)
    return flat


_UNDERSTOOD: dict[str, Callable[[Walk, Node, Scope, str], str | None]] = {
    "compound_statement": Walk.sequence,
    "do_group": Walk.sequence,
    "negated_command": Walk.sequence,
    "subshell": Walk.subshell,
    "pipeline": Walk.pipeline,
    "list": Walk.chain,
    "if_statement": Walk.choice,
    "elif_clause": Walk.choice,
    "else_clause": Walk.choice,
    "case_statement": Walk.choice,
    "case_item": Walk.choice,
    "for_statement": Walk.for_loop,
    "while_statement": Walk.while_loop,
    "redirected_statement": Walk.redirected,
    "function_definition": Walk.function,
}
