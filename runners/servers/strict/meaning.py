"""What a command's exit status means: a failure, or an answer that the script goes by."""

import re
from functools import lru_cache

from runners.risk.parts import only_reads, unwrapped
from runners.servers.strict.statements import Block, Node, Pipeline

_QUESTION = re.compile(
    r"(\[\[?|test|[ef]?grep|pgrep|pidof|cmp|diff|command|which|type|id|getent|mountpoint|findmnt|ls|stat|dpkg-query"
    r"|dpkg (-[sl]|--status)|rpm -q\w*|kill -0|systemctl (.* )?is-\w+) "
)
_GIVES_A_VALUE = frozenset({"((", "let", "read"})
_JUMP = re.compile(r"\b(break|continue|exit|return)\b")
_TEST = r"((if|while|until|case|test|\[\[?)\s|\(\()[^;\n]*"
_STOPS_READING = re.compile(r"head |grep (.* )?(-\w*[qml]|--(quiet|silent|max))|sed .*[\d/;{ ]q\b(?!/)|awk .*exit")
_NO_ERROR_ON_A_CLOSED_PIPE = frozenset({"ls", "cat", "find", "grep", "sort"})
_FILTER = re.compile(r"crontab (.* )?-l |[ef]?grep (?!(.* )?-\w*q)(.* )?-[a-zA-Z]*[vc]")


def program(node: Node) -> str:
    """The name that a person would know a simple command by."""
    return _command(node).partition(" ")[0]


def asks(node: Node) -> bool:
    if node.kind == "simple":
        return bool(_QUESTION.match(_command(node))) or gives_a_value(node)
    if node.kind not in ("(", "{"):
        return False
    ending = node.bodies[0][-2:]
    return any(asks(pipeline.parts[-1]) for pipeline in ending) and only_reads(node.source)


def gives_a_value(node: Node) -> bool:
    return program(node) in _GIVES_A_VALUE


def is_tested(chain: Block, rest: Block) -> bool:
    """Whether the script picks its way by the first pipeline in a chain of `&&` and `||`. `rest` follows the chain."""
    first = chain[0]
    if any(pipeline.then == "||" for pipeline in chain):
        return True
    if any(_JUMP.fullmatch(program(node)) for pipeline in chain[1:] for node in _ends(pipeline.parts[0])):
        return True  # probe && break
    following = rest[0].source if rest else ""
    if re.match(rf"{_TEST}\$\?", following):
        return True
    if saved := re.match(r"(?:local )?(\w+)=\"?\$\?", following):  # work; status=$?; tidy up; exit $status
        later = "\n".join(pipeline.source for pipeline in rest)
        return _tests(saved[1], later) or bool(re.search(rf"\b(exit|return) \W+{saved[1]}\b", later))
    if (value := re.match(r"(?:local )?(\w+)=\"?(\$\(|`)", first.source)) and _tests(value[1], following):
        is_wait = any(re.search(r"\bbreak\b", pipeline.source) for pipeline in rest[:2])
        return is_wait or only_reads(first.source)  # pid=$(pgrep x); if [ -n "$pid" ]
    return False


def is_cut_off(writer: Node, readers: list[Node]) -> bool:
    """Whether its error may only be that the pipe was closed, with no work left undone."""
    may_close = any(_STOPS_READING.match(_command(reader)) for reader in readers)
    return may_close and program(writer) not in _NO_ERROR_ON_A_CLOSED_PIPE and only_reads(writer.source)


def kind(pipeline: Pipeline) -> str:
    """`changes`, `reads`, or `filters` for a read whose status 1 says that it has nothing to print."""
    if not only_reads(pipeline.source):
        return "changes"
    last = pipeline.parts[-1]
    # A file that cannot be opened for it gives 1 too.
    return "filters" if _FILTER.match(_command(last)) and "<" not in last.source else "reads"


def jumps_out(node: Node) -> bool:
    """Whether it may `break` or `continue` a loop around it."""
    if node.is_loop:
        return bool(re.search(r"\b(break|continue)[ \t]+[\d$\"]", node.source))
    blocks = [*node.conditions, *node.bodies]
    inner = (part for block in blocks for pipeline in block for part in pipeline.parts)
    return program(node) in ("break", "continue") or any(map(jumps_out, inner))


def _tests(variable: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){_TEST}\b{variable}\b", text))


def _ends(node: Node) -> list[Node]:
    """The command itself, or the last one in a group."""
    if node.kind == "{":
        return [pipeline.parts[0] for pipeline in node.bodies[0][-1:]]
    return [node]


def _command(node: Node) -> str:
    """A simple command's words without wrappers such as `sudo`, each followed by a space."""
    if node.kind != "simple":
        return ""
    if node.words[:1] in (["(("], ["[["]):
        return f"{node.words[0]} "
    return _unwrapped(" ".join(re.sub(r"(?s)^(\w+=)?.*(\$\(|`|[<>]\().*", r"\1x", word) for word in node.words))


@lru_cache(maxsize=1024)
def _unwrapped(words: str) -> str:
    name, *arguments = unwrapped(words) or [""]
    return " ".join([name.rpartition("/")[2], *arguments, ""])
