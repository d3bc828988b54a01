"""The fixed commands that read the live environment's server. Only a log's search text comes from the model."""

from shlex import quote

from runners.config.settings import Live
from runners.remote.result import Result

SEARCHED_LINES = 20_000
SHOWN_LINES = 100
LINES_AFTER = 25
SECONDS = 30
CHECK_SETTINGS = "Ask an admin to check the project's `live` keys in aval.toml, and what the server's account may read."


def health(live: Live) -> list[str]:
    state = "ActiveState,SubState,ActiveEnterTimestamp,NRestarts"
    unit = [f"systemctl show -p {state} -- {quote(live.unit)}"] if live.unit else []
    return [*unit, "uptime", "free -m", "df -h"] if live.server else []


def deployments(live: Live) -> list[str]:
    if not live.checkout:
        return []
    git = f"git -C {quote(live.checkout)} --no-optional-locks"
    return [
        f"{git} log -n 10 --format='%h %cI %s%d'",
        f"{git} reflog -n 10 --date=iso",
        f"{git} status --short --branch",
    ]


def logs(live: Live, search: str) -> list[str]:
    """A match comes with the lines after it, where its traceback is."""
    lines = SEARCHED_LINES if search else SHOWN_LINES
    if live.log_file:
        newest = f"tail -n {lines} -- {quote(live.log_file)}"
    elif live.unit:
        newest = f"journalctl --no-pager -o cat -n {lines} -u {quote(live.unit)}"
    else:
        return []
    matching = f"grep -a -F -i -A {LINES_AFTER} -e {quote(search)}"
    return [f"set -o pipefail; {newest} | {matching} | tail -n {SHOWN_LINES}" if search else newest]


def shown(command: str, result: Result) -> str:
    lines = [f"$ {command}", result.text.rstrip() or "(no output)"]
    if result.ended_by:
        lines.append(f"[killed after {SECONDS} seconds]")
    elif not result.ok and result.output:  # a search that finds nothing fails in silence
        lines.append(f"[exit status {result.status}] {CHECK_SETTINGS}")
    return "\n".join(lines)
