"""Clients whose requests may only fetch, or may change something at the other end."""

import re
from collections.abc import Sequence

from runners.risk.call import Call
from runners.risk.levels import DESTRUCTIVE, RISKY
from runners.risk.options import Arguments
from runners.risk.readers import urls
from runners.risk.values import known, replace_globs, steerable

_DATA = ("-d", "--data", "--data-raw", "--data-binary", "--data-urlencode", "--data-ascii", "--json")
_HAPROXY_SOCKET = re.compile(r"(?i)(stdio|-) (unix(-connect)?:)?/[\w/.-]*haproxy[\w/.-]*")
_HAPROXY_QUERY = re.compile(
    r"show (stat|info|errors|pools|backend|servers (state|conn)|sess|table|peers|resolvers|threads|activity|version)"
    r"( [\w-]+)*\n?"
)
# What memcached and ZooKeeper answer without a change.
_STATUS_QUERY = re.compile(r"(stats( (items|slabs|settings|conns))?|version|ruok|stat|srvr|mntr|cons|isro|wchs)\s*")


def _fetch(call: Call, url: str, sent: Sequence[str] = ()) -> None:
    scheme, _, rest = url.partition("://") if "://" in url else ("http", "", url)
    if url.lower().startswith("file:"):
        call.note(RISKY, "reads a local file through a URL")
    elif (
        not re.match(r"[\w.@:\x01-\x07\[\]-]*([/?]|$)", rest)
        or re.match(r"[^/?]*:(/(?!/)|\?|$)", url)  # curl takes `dict:/host` for `dict://host`
        or scheme.lower() not in ("http", "https")
        or re.match(r"(?i)(dict|ldap|imap|smtp|pop3)\.", rest)
    ):
        call.note(RISKY, "speaks a protocol in which a request can change things")
    elif steerable(replace_globs(url, "")):
        call.note(RISKY, "sends the output of another command to a URL")
    urls.rate_target(call, re.sub(r"^[^/?\x06]*", "", rest), sent)


def _method(call: Call, methods: list[str]) -> None:
    for method in map(str.upper, methods):
        if method == "DELETE":
            call.note(DESTRUCTIVE, "sends a DELETE request")
        elif method not in ("GET", "HEAD", "OPTIONS"):
            call.note(RISKY, "sends a request that can change things")


def curl(call: Call, arguments: Arguments) -> None:
    addresses = [*arguments.operands, *arguments.values("--url")]
    methods = arguments.values("-X", "--request")
    searches = bool(addresses) and all(map(urls.takes_a_query, addresses))
    in_url = arguments.has("-G", "--get")
    _method(call, [method for method in methods if not (searches and method == "POST")])
    if arguments.has(*_DATA) and not in_url and not searches:
        call.note(RISKY, "sends data, which can change things")
    for value in arguments.values(*_DATA, "-H", "--header", "-w", "--write-out", "-A", "-e", "-b", "-u"):
        if value.startswith("@") or "%output{" in value or steerable(replace_globs(value, "")):
            call.note(RISKY, "sends or writes the content of a file or of another command")
        elif re.search(
            r"(?i)method-override|-(original|rewrite)-ur[li]|[\r\n]\w", value
        ) and value not in arguments.values("-w", "--write-out"):
            call.note(RISKY, "sends a request that can change things")
    if any(re.match(r"[^=]*@", value) for value in arguments.values("--data-urlencode")):
        call.note(RISKY, "sends the content of a file")
    # To Redis or memcached, the words before a header's colon are a command.
    if any(re.match(r"[^:]*\s", header.strip()) for header in arguments.values("-H", "--header")):
        call.note(RISKY, "sends a request that can change things")
    for url in addresses:
        _fetch(call, url, arguments.values(*_DATA) if in_url else ())


def wget(call: Call, arguments: Arguments) -> None:
    _method(call, arguments.values("--method"))
    if not arguments.has("-O", "--output-document", "--spider"):
        call.note(RISKY, "saves a download")
    for url in arguments.operands:
        _fetch(call, url)


def ssh(call: Call, arguments: Arguments) -> None:
    if len(arguments.operands) < 2:
        if known(call.stdin):
            call.run_text(call.stdin)
        call.note(RISKY, "opens a shell on another host")


def socat(call: Call, arguments: Arguments) -> None:
    ends = " ".join(sorted(arguments.operands, key=lambda end: "/" in end))
    if not (_HAPROXY_SOCKET.fullmatch(ends) and _is_socket_path(ends) and _HAPROXY_QUERY.fullmatch(call.stdin)):
        call.note(RISKY, "opens a raw network connection")


def netcat(call: Call, arguments: Arguments) -> None:
    address = " ".join(arguments.operands)
    asks_haproxy = "haproxy" in address and arguments.has("-U") and _HAPROXY_QUERY.fullmatch(call.stdin)
    asks_status = address.endswith((" 11211", " 2181")) and _STATUS_QUERY.fullmatch(call.stdin)
    if not (asks_haproxy or asks_status):
        call.note(RISKY, "opens a raw network connection")


def _is_socket_path(address: str) -> bool:
    """Given a bare path that is not a socket, socat appends to the file."""
    return ".." not in address and address.endswith((".sock", ".socket", "/stats"))


def openssl(call: Call, arguments: Arguments) -> None:
    """`s_client` passes its input to the server, in whatever protocol that speaks."""
    fed = re.search(r"\|[^|;&]*s_client|s_client[^|;&]*<(?! ?/dev/null)", call.shell.notes.text)
    if fed and call.stdin.strip().upper() not in ("", "Q", "QUIT"):
        call.note(RISKY, "sends its input to a server")
