"""Finds the values that are assigned to secret names, as in `password = ...`, and tells them from references."""

import re
from collections.abc import Iterator

PLACEHOLDER = "[masked by Aval]"
SHORTEST = 4
WINDOW = 200
"""How far a value, and the line before it, are read to judge it. That keeps the time linear."""

_WORD = r"(?i:pass(?:word|wd|phrase)|[_-]pass|_pwd|secret|token|(?:api|access|secret|private|auth)[_-]?key)"
_NAME = rf"(?!(?<![\w-])passwd:){_WORD}(?:_[A-Z0-9_]{{1,12}})?"  # `passwd:` is the file or the program speaking
_SIGN = r"=>|:=|: ?[A-Za-z][\w.\[\]]{0,30} =(?= )|[:=]"
_ASSIGNMENT = re.compile(rf"""{_NAME}(?P<key_quote>\\?["'])?[ \t]{{0,20}}(?:{_SIGN})(?P<space>[ \t]{{0,20}})""")

_OPENING = re.compile(r"""(?:[bfru]{1,2}|[@$])?("{3}|'{3}|\\?["'])""")
_QUOTED = {
    '"': re.compile(r'(?:\\.|""|[^"\r\n])*+'),
    "'": re.compile(r"""(?:\\.|''|'\\''|'"'"'|[^'\r\n])*+"""),
    **{quote: re.compile(rf"(?:(?!{re.escape(quote)})[^\r\n])*+") for quote in ('"""', "'''", '\\"', "\\'")},
}
# A value without quotes ends where its surroundings say. An earlier mask in it has spaces, and counts as one letter.
_MASK = re.escape(PLACEHOLDER)
_TO_SPACE = re.compile(rf"(?:{_MASK}|\S)*+")
_TO_LINE_END = re.compile(r"\S*+(?:(?<![,;])[ \t]++[^\s#;]\S*+)*+")
_TO_NEXT_KEY = re.compile(rf"""(?:{_MASK}|(?![,}}\]]+(?:["'\s\\]|$))\S)*+""")
_TO_NEXT_PARAMETER = re.compile(rf"""(?:{_MASK}|(?!&(?:amp;)?[\w.\[\]-]{{1,40}}=)[^\s"'])*+""")
_TO_QUOTE = {quote: re.compile(rf"(?:{_MASK}|\\\S|[^\s{quote}])*+") for quote in "\"'"}
_KEY_ALONE = re.compile(r"[ \t+-]*+[\w.-]*+")
_VARIABLE_OR_OPTION = re.compile(r"\+?(?:export | *- )?[A-Z][A-Z0-9_]*+=|.* --[\w-]++=")
_STRING = re.compile(r""""(?:\\.|[^"\\])*+"|(?<!\w)[bfru]{0,2}'(?:\\.|[^'\\])*+'""")
_OPEN_STRING = re.compile(r""""|(?<!\w)[bfru]{0,2}'""")

_VARIABLE = r"[A-Z]++|[A-Z0-9]*+_[A-Z0-9_]++|[a-z0-9]*+_[a-z0-9_]++|[a-z]*(?i:pass|password|pwd|secret|token|key)"
_REFERENCES = (
    rf"\$(?:env:)?(?:{_VARIABLE}|\d)(?!\w)",
    r"\$\{[\w.\[\]]++(?::?[-=]?|(?::?\?|[%#/])[^}]*+|:?-\$\{?[A-Z_]++\}?)\}",  # a default would be a value
    r"\$\$?\((?:[A-Za-z_.-]++\)|[a-z<][\w-]*+ .*)|`[a-z]++ .*`",
    r"\$?\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|#\{[A-Za-z_.@]++\}",
    r"%\([a-z_]++\)[sr]|%[A-Z_]++%|%[a-z_.]++%|%env\([\w:]++\)%|%[sqrv]|\{\d?\}",
    r"\{[A-Za-z_.]++(?:![rs])?\}|<[A-Za-z][A-Za-z _.-]*+>|\[[A-Za-z][A-Za-z _-]*+\]|\([A-Za-z][A-Za-z _-]*+\)",
    r"\*{3,}+|\.\.\.|\*[a-z]++(?:[_-][a-z]++)++",
)
_REFERENCE = rf"(?:(?:{'|'.join(_REFERENCES)})[:._-]?)++(?:/[\w./@-]*+)?"
_PATH = r"(?:~|/[a-z_.-]++)(?:/[\w.-]*+)++"
_TAG = r"!(?:secret|vault|ENV|Ref|Sub|GetAtt) .*"
_KEYWORD = r"(?i:true|false|yes|no|on|off|none|null|nil|undefined|required|string|str|int|bool|bytes|all)"
_NO_VALUE = rf"(?:{_REFERENCE}|{_PATH}|{_TAG}|{_KEYWORD})[,;.)\]}}`]*+"
_WHOLLY_NO_VALUE = re.compile(_NO_VALUE)
_BEGINS_AS_NO_VALUE = re.compile(rf"""{_NO_VALUE}(?=\s|$|\\n|\\?["'](?!\w)|[&;][\w-]++=|(?<=[,;])["'\w-]++[:=])""")
_NESTED = re.compile(r"""[(\[{]++(?:\s|$|\\?["'][\w .-]*+\\?["'])|(?:\(\)|\[\]|\{\})[,;)\]}]*+(?:\s|$|["'])""")

_PREFIX = r"(?:[$&*!@:=({\[]|\.\.\.|\[\]|\(\)){0,4}"
_MEMBERS = r"(?:(?:[?!]?\.|::|->)[#$]?[A-Za-z_]\w*+)"
_PLAIN_CODE = re.compile(rf"{_PREFIX}(?:[A-Za-z_]++{_MEMBERS}*+|[a-z_]\w*+{_MEMBERS}++)[?!]?[,;:)\]}}`]*+(?:\s|$)")
_CALL = re.compile(rf"""{_PREFIX}[A-Za-z_]\w*+{_MEMBERS}*+(?:!|\?\.|::)?[(\[{{<]|=++["'\s]""")
_ARGUMENTS = re.compile(r"""(?:[\w\s.,;:=()\[\]{}<>|&*+/?!$%@-]|#\s.*)*+""")
_NOT_CODE = re.compile(r"(?<!\[)[)\]][A-Za-z0-9]|(?<![\w.])\d++(?![xe_])[A-Za-z]|\w[$@]|[!%*+/&]\)")


def secret_spans(text: str, source_code: bool) -> Iterator[tuple[int, int]]:
    """Where each secret value starts and ends. In source code, an expression is no value."""
    at = 0
    while found := _ASSIGNMENT.search(text, at):
        at = found.end()  # what is spared is searched too, as in `token = log_in(password="...")`
        if span := _secret_after(found, source_code):
            yield span
            at = span[1]


def is_reference(value: str) -> bool:
    """Whether it only stands for a value, as `${DB_PASSWORD}` and `<your token>` do."""
    return len(value) < WINDOW and bool(_WHOLLY_NO_VALUE.fullmatch(value))


def _secret_after(found: re.Match[str], source_code: bool) -> tuple[int, int] | None:
    text = found.string
    start = found.end()
    before = text[max(0, found.start() - WINDOW) : start].rpartition("\n")[2]
    ahead = text[start : start + WINDOW].partition("\n")[0]
    open_quote = _quote_left_open(before)

    if opening := _OPENING.match(text, start):
        if opening[0] == open_quote and re.match(r"..?$|.[\s),;+.\]]", ahead):
            return None  # the end of a string, as in `"token=" + token`
        start = opening.end()
        end = _end(_QUOTED[opening[1]], text, start)
        value = text[start:end]
        is_spared = is_reference(value) or (source_code and _is_interpolation(value))
    else:
        is_spared = bool(_BEGINS_AS_NO_VALUE.match(ahead) or _NESTED.match(ahead))
        may_be_code = source_code and not _VARIABLE_OR_OPTION.fullmatch(before)
        if is_spared or (may_be_code and _is_code(ahead, open_quote)):
            return None
        end = _end(_extent(found, before, open_quote), text, start)
    if is_spared or end - start < SHORTEST:
        return None
    return start, end


def _extent(found: re.Match[str], before: str, open_quote: str) -> re.Pattern[str]:
    """What a value without quotes of its own reaches to."""
    lead = before.removesuffix(found[0])
    if lead.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-").endswith(("?", "&", "&amp;")):
        return _TO_NEXT_PARAMETER
    if found["key_quote"]:
        return _TO_NEXT_KEY
    if open_quote:
        return _TO_QUOTE[open_quote]
    if found["space"] and _KEY_ALONE.fullmatch(lead):
        return _TO_LINE_END
    return _TO_SPACE


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    assert found  # each also matches nothing
    return found.end()


def _quote_left_open(line: str) -> str:
    found = _OPEN_STRING.search(_STRING.sub("", line))
    return found[0][-1] if found else ""


def _is_interpolation(value: str) -> bool:
    """As in `"$token"` and `f"{user.token()}"`."""
    return len(value) < WINDOW and value.startswith(("$", "{")) and _is_code(value, "")


def _is_code(line: str, open_quote: str) -> bool:
    """Whether the rest of a line reads as an expression. A random password with a bracket in it seldom does."""
    if open_quote:
        line = line.rpartition(open_quote)[0] or line
    if _PLAIN_CODE.match(line):
        return True
    if not _CALL.match(line):
        return False
    if " " in line.strip():
        return True
    bare = _STRING.sub(" ", line).rstrip()
    is_closed = sum(map(bare.count, "([{<")) <= sum(map(bare.count, ")]}>")) or bare.endswith(tuple("([{<,"))
    return is_closed and bool(_ARGUMENTS.fullmatch(bare)) and not _NOT_CODE.search(bare)
