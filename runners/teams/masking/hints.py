"""Secrets with no structure around them, which only the command or the file's name gives away."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import QUOTED, VALUE, secrets_of

CUES = ("==> ", "ppp/", "radius", "raddb", "shared_secret", "shadow", "htdigest", "smtp_auth", r"pcp\.conf")
LONGEST_COMMAND = 10_000

_NO_COMPLAINT = r"(?![\w./-]++: .*(?:No such|denied|not found|Is a dir|invalid)|(?:[Ee]rror|ERROR|W(?i:arning))\b)"
_WHOLE_LINE = re.compile(rf"\s*+{_NO_COMPLAINT}(?:[A-Z][A-Z0-9]*+_[A-Z0-9_]++=(?=[^=]))?(.++)")
_ONE_WORD = re.compile(r"(?:[<>] )?\s*+(?![-=]++$)(\S++)$")
_FIELDS = {
    r"pgpass(?:\.conf)?": r"(?:(?:\\.|[^:\\])*+:){4}(.++)",
    r"(?:chap|pap|l2tp)-secrets": rf"{VALUE}\s++{VALUE}\s++({VALUE})",
    r"pam_radius(?:_auth)?\.conf|raddb/server|radiusclient/servers": r"\S++\s++(\S++)",
    r"radius_clients|wpa_psk": r"\S++\s++(.++)",
    r"sasl_passwd|sasl/passwd|relay_passwords?|smtp_auth": r"\S++\s++[^\s:]++:(.++)",
    r"passwd\.client": r"[^:]*+:[^:]*+:(.++)",
    r"g?shadow-?|\.?htpasswd|pcp\.conf|pool_passwd|rsyncd\.secrets|\.?passwd-s3fs": r"[^:]++:([^:]++)",
    r"(?:mosquitto|dovecot|squid|nginx)/(?:passwd|users)": r"[^:]++:([^:]++)",
    r"htdigest": r"[^:]++:[^:]++:(.++)",
    r"(?:ntp|chrony)[./]keys": r"\d++\s++(?:\w++\s++)?(\S++)",
    r"davfs2/secrets": rf"\S++\s++{VALUE}\s++({VALUE})",
    r"msmtprc": r"password\s++(.++)",
    r"jaas\.conf": rf"user_\w++=({QUOTED})",
    r"jmxremote\.password": r"\S++\s++(\S++)",
}
_FILES = [
    (re.compile(rf"(?:{name})(?![\w/-])"), re.compile(rf"(?:[<>+-]\s|[+-](?=#))?+\s*+(?!#){fields}"))
    for name, fields in _FIELDS.items()
]
_HEADINGS = {
    re.compile(r"#\s*+client\s++server\s++secret"): "chap-secrets",
    re.compile(r"#\s*+server\[:port\]\s++shared_secret"): "pam_radius.conf",
}
_FILE_HEADING = re.compile(r"==> (.+) <==$")

_SECRET_PLACE = re.compile(
    r"(?:^|/)\.?(?:secrets|credentials|credstore)/.|\.erlang\.cookie$|(?i:keyfile)$|\.(?:key|pw)$"
)
_OTHER_FILE = re.compile(
    r"(?:^|/)(?:passwd-?|common-password|namespace|credentials)$|pam\.d/"
    r"|\.(?:crt|pub|conf|cnf|cfg|ini|ya?ml|json|toml|xml|log|md|sh|py|js|php|rb|go|html|service)$"
)
_READER = re.compile(r"(?<![\w-])(?:cat|tac|head|tail|less|more|strings|base64|xxd|od|tr|sed|awk|cut|grep|nl)\s|<")
_PATH = re.compile(r"[\w./~*$@{}-]++")
_PRINTS_A_SECRET = re.compile(
    r"\bget\s++secrets?\b.*(?:jsonpath|template|base64|custom-columns|\b[jy]q\b)|\b(?:vault|bao)\s.*\s-field\b"
    r"|get-secret-value.*(?:--query|\bjq\b)|--with-decryption.*(?:--query|\bjq\b)|keyvault secret show.*--query"
    r"|secrets versions access|\b(?:go)?pass show\b|\bop read\b|auth token\b|print-\w+-token|get-login-password"
    r"|\bcreate token\b|\btoken create\b|join-token.* -q|\bwg genkey|\bwg genpsk|systemd-creds (?:cat|decrypt)"
)
_PRINTS_A_NAME = re.compile(
    r"(?:\bprintenv\s|(?i:\bget)\s++(?!secret)|\bconfig\s|--get\s)\s*+['\"]?(?P<setting>[\w.*/:-]++)['\"]?\s*+(?:$|[|'\"])"
    r"|\b(?:echo|printf)\s[^$|>]{0,20}\$\{?(?P<variable>\w++)[^|>]{0,20}$"
    r"|(?:\b[jy]q\s|jsonpath|--query|--format)[^|]{0,100}?\.(?P<field>[\w-]++)[}'\"]*+(?:\s|$)"
    r"|(?i:\bselect)\s++(?P<column>\w++)\s++(?i:from)\b"
    r"|(?i:\bselect\s++\w*value\s++from)\s[^=]{1,100}=\s*+\\?['\"](?P<row>[\w./-]++)"
    r"|\bgrep\s++(?:-\w++\s++)*+['\"^]*+(?P<sought>[\w.-]++)[^|]{0,200}\|\s*+(?:cut|awk|sed)\b"
    r"|\b(?:awk\s[^/]{0,20}/|sed\s++-n\s++['\"]s/|grep\s++-(?:oP|Po)\s++['\"])\^?(?P<matched>[\w.-]++)"
)
_SELECTS = re.compile(r"(?i:\bselect\s++([\w.]++(?:,\s*+[\w.]++)++)\s++from\b)")
_ONLY_DESCRIBES = re.compile(
    r"\|\s*+(?:wc|\w{1,9}sum|keys|openssl x509|grep -\w*[cq])\b|\bgrep\s++-\w*[clLq]|metadata\."
)
_DUMPS_SECRETS = re.compile(r"\bget\s++secrets?\b|\b(?:vault|bao)\s++(?:kv\s++get|read)\b")
_NEXT_COMMAND = re.compile(r";|&&|\|\||\n")


class Hinted:
    def __init__(self, command: str) -> None:
        command = command[:LONGEST_COMMAND]
        self.dumps_secrets = bool(_DUMPS_SECRETS.search(command))
        self._of_command = _of_command(command)
        self._of_heading: list[re.Pattern[str]] = []

    @property
    def is_open(self) -> bool:
        return bool(self._of_command or self._of_heading)

    def read(self, line: Line) -> Iterator[Span]:
        if line.is_gap:
            return
        if heading := line.match(_FILE_HEADING):
            self._of_heading = _of_path(heading[1])
            return
        if line.body.startswith("#!/"):  # a script, though it is named or placed like a secret
            self._of_command = []
        for pattern, path in _HEADINGS.items():
            if line.match(pattern):
                self._of_heading = _of_path(path)
        of_path = _of_path(line.path) if line.path else []
        for pattern in of_path or (*self._of_command, *self._of_heading):
            # A bare value can start like a prefix, and so can the host and port of a line of fields.
            is_bare = pattern in (_WHOLE_LINE, _ONE_WORD) and not of_path
            starts = (line.start, line.content_at) if is_bare else (line.content_at, line.start)
            for start in starts:
                found = pattern.match(line.text, start, line.body_end)
                if spans := found and list(secrets_of(found)):
                    yield from spans
                    break


def _of_command(command: str) -> list[re.Pattern[str]]:
    if " " not in command:
        return _of_path(command) if "/" in command or "." in command else []
    parts = [part.strip() for part in _NEXT_COMMAND.split(command) if not part.strip().startswith("cd ")]
    patterns = [pattern for part in parts for pattern in _of_one_command(part)]
    if sum(map(bool, parts)) > 1 and not all(map(_of_one_command, filter(None, parts))):  # other output is mixed in
        patterns = [_ONE_WORD if pattern is _WHOLE_LINE else pattern for pattern in patterns]
    return list(dict.fromkeys(patterns))


def _of_one_command(command: str) -> list[re.Pattern[str]]:
    command = re.sub(r"\$\([^()]*+\)", "", command) if not command.startswith("echo") else command
    if _ONLY_DESCRIBES.search(command):
        return []
    if _PRINTS_A_SECRET.search(command):
        return [_WHOLE_LINE]
    for found in _PRINTS_A_NAME.finditer(command):
        name = found[str(found.lastgroup)]
        if name not in ("PWD", "passwd") and (names.is_secret(name) or name.endswith("_KEY")):
            return [_WHOLE_LINE]
    if selected := _SELECTS.search(command):  # for rows that are printed without a header
        titles = [title.strip().rpartition(".")[2] for title in selected[1].split(",")]
        return [_cell(column, title) for column, title in enumerate(titles) if names.is_secret(title)]
    reader = _READER.search(command)
    paths = _PATH.findall(command, reader.end()) if reader else []
    if reader and reader[0].startswith(("grep", "sed", "awk")):
        paths = [path for path in paths if "/" in path]  # the others may be what is sought
    return [pattern for path in paths for pattern in _of_path(path)]


def _cell(column: int, title: str) -> re.Pattern[str]:
    cells_before = rf"(?=.*[|\t])\|?+(?:[^|\t]*+[|\t]){{{column}}} *+"
    return re.compile(rf"{cells_before}(?!{title}(?:\s*+[|\t]|$))([^|\t ]++(?: ++[^|\t ]++)*+)")


@lru_cache(256)
def _of_path(path: str) -> list[re.Pattern[str]]:
    if fields := [pattern for name, pattern in _FILES if name.search(path)]:
        return fields
    name = path.rpartition("/")[2].removesuffix(".txt")
    is_secret = _SECRET_PLACE.search(path) or names.is_secret(name)
    return [_WHOLE_LINE] if is_secret and not _OTHER_FILE.search(path) else []
