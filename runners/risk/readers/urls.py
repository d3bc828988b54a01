"""What a GET request does, by `tools/urls.toml`."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, unquote_plus

from runners.risk import secrets
from runners.risk.call import Call
from runners.risk.levels import DESTRUCTIVE, RISKY
from runners.risk.readers.sql import rate_mysql
from runners.risk.tables import patterns
from runners.risk.values import FROM_GLOB

_LONGEST_PATH = 500
_SQL = {"": "query=", "/query": "q="}  # where ClickHouse and InfluxDB take it


def takes_a_query(url: str) -> bool:
    """Whether what is posted there is only a question."""
    path, _ = _parts("/" + url.split("://", 1)[-1].partition("/")[2])
    return "#" not in url and bool(patterns("urls")["takes_a_query"].fullmatch(path))


def rate_target(call: Call, target: str, sent: Sequence[str] = ()) -> None:
    """`target` is what follows the host in a URL, and `sent` has further parameters."""
    listed = patterns("urls")
    path, query = _parts(target)
    parameters = [unquote_plus(each) for each in "&".join([query, *sent]).split("&") if each]
    whole = " ".join([path, *parameters])
    is_plain = len(path) < _LONGEST_PATH and not re.search(r"\.\.|[{\[]", path) and "_method=" not in whole
    seeks_secrets = "/_search" in path and secrets.seeks_secrets(whole)
    if listed["secret"].search(path) or secrets.is_secret(path) or seeks_secrets:
        call.note(RISKY, "fetches what may be secrets")
    if is_plain and listed["known"].fullmatch(path):
        return
    if listed["deletes"].search(whole):
        call.note(DESTRUCTIVE, "calls a URL that looks as if it deletes data")
    if listed["acts"].search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", whole)):
        call.note(RISKY, "calls a URL that looks like an action")
    is_page = is_plain and (listed["report"].fullmatch(path) or listed["page"].fullmatch(path))
    if not (is_page and all(map(listed["parameter"].fullmatch, parameters))):
        call.note(RISKY, "calls a URL that is not known to only read")
    for parameter in parameters:
        if path in _SQL and parameter.startswith(_SQL[path]):
            rate_mysql(call, parameter.partition("=")[2])


def _parts(target: str) -> tuple[str, str]:
    """The path and the query, as the server gets them. An encoded slash stays within its step."""
    path, _, query = target.translate(FROM_GLOB).partition("#")[0].partition("?")
    steps = [unquote(step).replace("/", "%2f") for step in path.rstrip("/").split("/")]
    return "/".join(steps)[:_LONGEST_PATH], query
