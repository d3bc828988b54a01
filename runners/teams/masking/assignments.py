"""Finds the values that are assigned to secret names, as in `password = ...`, and tells them from references."""

import re
from collections.abc import Iterator

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import NO_VALUE, SHORTEST, WINDOW, is_encoded, is_key_like, is_reference

_WORD = r"(?i:pass(?:word|wd|phrase)|[_-]pass|_pwd|secret|token|(?:api|access|secret|private|auth)[_-]?key)"
_NAME = re.compile(rf"{_WORD}(?:_[A-Z0-9_]{{1,12}})?$")
"""The few names that count in source code too."""
_SIGN = r"=>|:=|::(?= )|: ?[A-Za-z][\w.\[\]]{0,30} =(?= )|[:=]"
# `passwd:` is the file or the program speaking, `PSK:` a cipher in a list, and `PWD=/` the working directory.
_ASSIGNMENT = re.compile(
    rf"""(?<![\w.-])(?!passwd:|PSK:\S|(?<!;)PWD=/)(?P<name>[\w.-]++(?:(?<=[Kk]ey) \d(?=:))?)"""
    rf"""(?P<key_quote>\\?["'])?[ \t]{{0,80}}+(?:{_SIGN})(?P<space>[ \t]{{0,80}}+)"""
)

_KEY = re.compile(r"""\\?["']?((?:base64:)?[\w+/.~%-]++={0,2}+)(?![\w:@])""")
_OPENING = re.compile(r"""(?:[bfru]{1,2}|[@$])?("{3}|'{3}|''(?=\w)|\\?["'])""")
_QUOTED = {
    '"': re.compile(r'(?:\\.|""|[^"\r\n])*+'),
    "'": re.compile(r"""(?:\\.|''|'\\''|'"'"'|[^'\r\n])*+"""),
    **{quote: re.compile(rf"(?:(?!{re.escape(quote)})[^\r\n])*+") for quote in ('"""', "'''", "''", '\\"', "\\'")},
}
# A value without quotes ends where its surroundings say.
_TO_SPACE = re.compile(r"\S*+")
_TO_LINE_END = re.compile(r"\S*+(?:(?<![,;])[ \t]++[^\s#;]\S*+)*+")
_TO_NEXT_KEY = re.compile(r"""(?:(?![,}\]]+(?:["'\s\\]|$))\S)*+""")
_TO_NEXT_PARAMETER = re.compile(r"""(?:(?!&(?:amp;)?[\w.\[\]-]{1,40}=)[^\s"'])*+""")
_TO_QUOTE = {quote: re.compile(rf"(?:\\\S|[^\s{quote}])*+") for quote in "\"'"}
_TO_NEXT_FIELD = re.compile(r"""\{[^{}]*+\}|(?:(?!;(?:[A-Za-z ]{1,30}=|["'\s]|$)|["'](?:[\s,;/>]|$)| \w+=).)*+""")
_FIELD = re.compile(r"=[^;]*+; ?(?:[A-Za-z]++ )?$")
_KEY_ALONE = re.compile(r"[ \t+<>#;-]*+")
_PROGRAM = r"(?:psql|pg_\w++|mysql\w*+|redis\S*+|docker|sudo|env|make|npm|node|python\d?|bash|sh|restic|borg|exec)\b"
_MORE_WORDS = re.compile(rf"""(?! {_PROGRAM})(?: [^\W_][\w!?.,@#%*+-]*+){{1,12}}+(?=["']|\s*+$)""")
_VARIABLE_OR_OPTION = re.compile(r"\+?(?:export | *- )?[A-Z][A-Z0-9_]*+=|.* --[\w-]++=")
_STRING = re.compile(r""""(?:\\.|[^"\\])*+"|(?<!\w)[bfru]{0,2}'(?:\\.|[^'\\])*+'""")
_OPEN_STRING = re.compile(r""""|(?<!\w)[bfru]{0,2}'""")

_BEGINS_AS_NO_VALUE = re.compile(rf"""{NO_VALUE}(?=\s|$|\\n|\\?["'](?!\w)|[&;][\w-]++=|(?<=[,;])["'\w-]++[:=])""")
_NESTED = re.compile(r"""[(\[{]++(?:\s|$|\\?["'][\w .-]*+\\?["'])|(?:\(\)|\[\]|\{\})[,;)\]}]*+(?:\s|$|["'])""")

# As in `failed to get secret: connection refused`
_FAILURE = re.compile(r"(?i:fail|error|unable|cannot|could not|invalid)(?:(?!with|using)[\w ]){0,60} [a-z]++: $")
_ITS_CAUSE = re.compile(r"[a-z]++ (?!(?:for|from|and|on|at|in|with|user)\b)[a-z]++(?![=\w])")

_PREFIX = r"(?:[$&*!@:=({\[]|\.\.\.|\[\]|\(\)){0,4}"
_MEMBERS = r"(?:(?:[?!]?\.|::|->)[#$]?[A-Za-z_]\w*+)"
_PLAIN_CODE = re.compile(rf"{_PREFIX}(?:[A-Za-z_]++{_MEMBERS}*+|[a-z_]\w*+{_MEMBERS}++)[?!]?[,;:)\]}}`]*+(?:\s|$)")
_CALL = re.compile(rf"""{_PREFIX}[A-Za-z_]\w*+{_MEMBERS}*+(?:!|\?\.|::)?[(\[{{<]|=++["'\s]""")
_ARGUMENTS = re.compile(r"""(?:[\w\s.,;:=()\[\]{}<>|&*+/?!$%@-]|#\s.*)*+""")
_NOT_CODE = re.compile(r"(?<!\[)[)\]][A-Za-z0-9]|(?<![\w.])\d++(?![xe_])[A-Za-z]|\w[$@]|[!%*+/&]\)")


def secrets(line: Line, source_code: bool) -> Iterator[Span]:
    """In source code, an expression is no value."""
    starts = set() if source_code else {line.content_at}
    if source_code or "/" not in line.path:  # what looks like a prefix may be a name, as in `db.password:1234:`
        starts.add(line.start)
    for start in starts:
        for begin, end in _secret_spans(line.text[start : line.end], source_code):
            yield start + begin, start + end


def _secret_spans(text: str, source_code: bool) -> Iterator[Span]:
    at = 0
    while found := _ASSIGNMENT.search(text, at):
        at = found.end("name")  # what is spared is searched too, as in `token = log_in(password="...")`
        if span := _secret_of(found, source_code):
            yield span
            at = span[1]


def _secret_of(found: re.Match[str], source_code: bool) -> Span | None:
    name = found["name"][-names.LONGEST :]
    if source_code:
        return _secret_after(found, source_code) if _NAME.search(name) else None
    if names.is_secret(name) or (_NAME.search(name) and not names.is_harmless(name)):
        return _secret_after(found, source_code)
    if names.may_be_secret(name) and (value := _KEY.match(found.string, found.end())):
        # A bare `key` within a line is seldom a setting.
        is_setting = (
            name.lower() != "key" or value[1].endswith("=") or _KEY_ALONE.fullmatch(found.string, 0, found.start())
        )
        is_random = is_key_like(value[1]) or ("auth" in name.lower() and is_encoded(value[1]))
        if is_setting and is_random and not is_reference(value[1]):
            return value.span(1)
    return None


def _secret_after(found: re.Match[str], source_code: bool) -> Span | None:
    text = found.string
    start = found.end()
    before = text[max(0, found.start() - WINDOW) : start]
    ahead = text[start : start + WINDOW]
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
        is_cause = _FAILURE.search(before) and _ITS_CAUSE.match(ahead)
        is_in_a_template = "{{" in before.rpartition("}}")[2] and ":=" in found[0]
        may_be_code = is_in_a_template or (source_code and not _VARIABLE_OR_OPTION.fullmatch(before))
        if is_spared or is_cause or (may_be_code and _is_code(ahead, open_quote)):
            return None
        end = _end(_extent(found, before, open_quote), text, start)
        is_whole_entry = _KEY_ALONE.fullmatch(before.removesuffix(found[0]).rpartition(open_quote or "\n")[2])
        if not source_code and is_whole_entry and end > start and (words := _MORE_WORDS.match(text, end)):
            end = words.end()  # `env` and `docker inspect` print a value with spaces as it is
    if is_spared or end - start < SHORTEST:
        return None
    return start, end


def _extent(found: re.Match[str], before: str, open_quote: str) -> re.Pattern[str]:
    """What a value without quotes of its own reaches to."""
    lead = before.removesuffix(found[0])
    if lead.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-").endswith(("?", "&", "&amp;")):
        return _TO_NEXT_PARAMETER
    if _FIELD.search(lead) and not found["space"]:
        return _TO_NEXT_FIELD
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
