"""kubectl, whose reads can print secrets or reach into a workload."""

import re

from runners.risk.call import Call
from runners.risk.levels import RISKY
from runners.risk.options import Arguments
from runners.risk.readers import urls
from runners.risk.readers.search import is_narrowed
from runners.risk.secrets import seeks_secrets
from runners.risk.tables import patterns
from runners.risk.values import FROM_GLOB, ROWS, TRUSTED, known, steerable

_NAME = (
    r"\.?(items(\[([\d*]|\?\([^()]*\))\]|\.)\.)?"
    r"(metadata\.name(space)?|spec\.(node|volume|storageClass|serviceAccount)Name|status\.(pod|host)IP)"
)
_NAMES_ONLY = re.compile(rf"name|jsonpath={{{_NAME}}}|custom-columns=\w*:{_NAME}")
_WHOLE_PART = re.compile(
    r"\b(items|spec|template|jobTemplate|\w*[cC]ontainers|metadata|annotations)\b(?![.\w])|(?<![\w)])\.(?![.\w])|\.\*|@"
)
_NO_CHOICE = re.compile(r"\s*((select|sort|unique|group)\w*\b.*|@\w+\s*|\.\s*|first\s*|last\s*)", re.DOTALL)


def get(call: Call, arguments: Arguments) -> None:
    outputs = [output.translate(FROM_GLOB) for output in arguments.values("-o", "--output", "--template")]
    formats = [output for output in outputs if output not in ("wide", "name", "go-template", "template")]
    kinds = _kinds(arguments)
    if formats and (arguments.has("-f", "--filename") or any(map(_may_be_secret, kinds))):
        call.note(RISKY, "prints secrets")
    if _holds_settings(arguments, kinds) and not all(_is_part(call, each) for each in formats):
        call.note(RISKY, "prints settings that may hold secrets; pick fields with -o jsonpath")
    for path in arguments.values("--raw"):
        _raw(call, path)
    if len(outputs) == 1 and _NAMES_ONLY.fullmatch(outputs[0]):
        call.output = TRUSTED
    elif not formats and not arguments.has("--raw"):
        call.output = ROWS


def describe(call: Call, arguments: Arguments) -> None:
    kinds = [kind for kind in _kinds(arguments) if kind.lower().startswith(("cm", "configmap"))]
    if _holds_settings(arguments, kinds) and not is_narrowed(call):
        call.note(RISKY, "prints settings that may hold secrets")
    if any(map(_may_be_secret, _kinds(arguments))) and "token" in " ".join(arguments.operands):
        call.note(RISKY, "prints a service account's secret token")


def execute(call: Call, arguments: Arguments) -> None:
    """The command is what follows `--`, even if the pod's name is missing."""
    command = call.argv[call.argv.index("--") + 1 :] if "--" in call.argv else []
    if len(arguments.operands) > len(command) + 1:  # old versions take all that follows the pod's name
        command = arguments.operands[1:]
    if not command:
        call.note(RISKY, "names no command to run in the pod")
    call.output = call.run(command)


def _kinds(arguments: Arguments) -> list[str]:
    named = [word for word in arguments.operands[1:] if "/" in word]
    return [kind.partition("/")[0] for word in [*arguments.operands[:1], *named] for kind in word.split(",")]


def _may_be_secret(kind: str) -> bool:
    return not known(kind) or bool(re.match(r"(?i)secrets?\b", kind))


def _holds_settings(arguments: Arguments, kinds: list[str]) -> bool:
    listed = patterns("secrets")
    is_system = listed["system_settings"].fullmatch(" ".join(arguments.operands)[:300])
    return not is_system and any(map(listed["workload"].fullmatch, kinds))


def _is_part(call: Call, output: str) -> bool:
    if output in ("json", "yaml"):
        return is_narrowed(call, _picks_fields)
    return not steerable(output) and _picks_fields(output.replace("|", " "))


def _picks_fields(query: str) -> bool:
    """Whether a JSONPath, a template or a jq program ends in fields that hold no environment and no data."""
    if len(query) > 1000 or re.search(
        r"\b(env|value|data|binaryData|tls|del|\w+_entries)\b|last-applied|-file=", query
    ):
        return False
    if seeks_secrets(re.sub(r"(?i)secretName|imagePullSecrets|automount\w+", "", query)):
        return False
    paths = re.sub(r"range [^}]*|(?<=[\w.])\[[^\]]*\]", "", query)
    choices = [stage for stage in paths.split("|") if not _NO_CHOICE.fullmatch(stage)]
    last = "".join(choices[-1:])
    return bool(re.search(r"[.{:] ?[A-Za-z]|\b(length|keys)\b", last)) and not _WHOLE_PART.search(last)


def _raw(call: Call, path: str) -> None:
    """A node's proxy leads to its kubelet, whose own path decides."""
    urls.rate_target(call, re.sub(r"^/api/v1/nodes/[\w.\x01-]+/proxy", "", path))
    if steerable(path) or re.search(r"/(pods|services)/.*/(proxy|exec|attach)\b", path):
        call.note(RISKY, "sends a request to a workload")
