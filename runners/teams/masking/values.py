"""Judges what stands in a secret's place: the secret itself, a reference to it, or just the next word."""

import base64
import re
from collections.abc import Iterator

from runners.teams.masking.lines import Span

PLACEHOLDER = "[masked by Aval]"
SHORTEST = 4
WINDOW = 200
"""How far a value, and the line before it, are read to judge it. That keeps the time linear."""

QUOTED = r""""(?:\\.|""|[^"\\\n])*+"|'(?:\\.|''|[^'\\\n])*+'|\\"(?:(?!\\").){0,200}+\\\""""
VALUE = rf"(?:{QUOTED}|\S++)"
NAME = r"[A-Za-z_][\w.-]*+"

_VARIABLE = r"[A-Z]++|[A-Z0-9]*+_[A-Z0-9_]++|[a-z0-9]*+_[a-z0-9_]++|[a-z]*(?i:pass|password|pwd|secret|token|key)"
_REFERENCES = (
    rf"\$(?:env:)?(?:{_VARIABLE}|\d)(?!\w)",
    r"\$\{[\w.\[\]]++(?::?[-=]?|(?::?\?|[%#/])[^}]*+|:?-\$\{?[A-Z_]++\}?)\}",  # a default would be a value
    r"\$\$?\((?:[A-Za-z_.-]++\)|[a-z<][\w-]*+ .*)|`[a-z]++ .*`",
    r"\$?\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|#\{[A-Za-z_.@]++\}",
    r"%\([a-z_]++\)[sr]|%[A-Z_]++%|%[a-z_.]++%|%env\([\w:]++\)%|%[sqrv]|\{\d?\}",
    r"\{[A-Za-z_.]++(?:![rs])?\}|<[A-Za-z][A-Za-z _.-]*+>|\[[A-Za-z][A-Za-z _-]*+\]|\([A-Za-z][A-Za-z _-]*+\)",
    r"[a-z_][\w.]*+(?:\[[\"'][\w-]++[\"']\])++|%\{[\w:]++\}",
    r"<set to the key [^>]*+>|<<[-~]?[A-Z]++|\*{3,}+|\.\.\.|\*[a-z]++(?:[_-][a-z]++)++",
)
_REFERENCE = rf"(?:(?:{'|'.join(_REFERENCES)})[:._-]?)++(?:/[\w./@-]*+)?"
_PATH = r"(?:~|\.\.?|<?/[a-z_.-]++)(?:/[\w.-]*+)++|\$?[\w./-]{1,100}\.(?:pem|key|crt|p12|jks|json|txt|gpg)\b"
_TAG = r"!(?:secret|vault|ENV|Ref|Sub|GetAtt) .*"
_KEYWORD = r"(?i:true|false|yes|no|on|off|none|null|nil|undefined|required|string|str|int|bool|bytes|all)"
_PERMISSION = r"read|write|inherit|include|omit|same-origin"
_DESCRIPTION = r"\d++ bytes|[x*]:\d++:.*"  # as `kubectl describe` and /etc/group give
NO_VALUE = rf"(?:{_REFERENCE}|{_PATH}|{_TAG}|{_KEYWORD}|{_PERMISSION}|{_DESCRIPTION})[,;.)\]}}`]*+"
_WHOLLY_NO_VALUE = re.compile(NO_VALUE)

_NEXT_WORD = re.compile(
    r"(?i:(?:un|in|re|mis)?(?:set|changed?|updated?|expired?|valid|correct|match|accepted|rejected|created|deleted"
    r"|configured|enabled|disabled|failed|missing|revoked|refresh(?:ed)?|renewed|saved|stored|rotat(?:ed|ion)|found"
    r"|generated|verified|used|needed|denied|empty|errors?|expiry|expires|policy|length|files?|prompt|option|flag"
    r"|argument|authentication|hash|hashing|name|type|value|field|list|manager|with|from|that|which|when|will|must"
    r"|should|instead|here|below|above|only|opaque|table|view|index|sequence|text|integer|boolean|bigint|bytea|uuid"
    r"|(?:var)?char\S*|character varying\S*|timestamp.*|optional|sufficient|requisite|include"
    r"|\[\w++=.*|[:=]++ .*|n/a|xxxx+))[.:,]?"
)
_QUOTE = re.compile(rf"[ENbu]?(?:{QUOTED})")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s(){}\[\]]++")
_KEY_LIKE = re.compile(r"(?:base64:)?[\w+/=.~%-]{16,}+")
_WORDY = re.compile(r"(?:(?:[A-Z]?[a-z]++\d{0,3}+|[A-Z]++\d{0,3}+|\d++)(?:[_./=-]++|$)){2,}+")
_CAMEL_CASE = re.compile(r"(?:[A-Z]?[a-z]{3,}+[_./-]?)++")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


def is_reference(value: str) -> bool:
    """Whether it only stands for a value, as `${DB_PASSWORD}` and `<your token>` do."""
    return len(value) < WINDOW and bool(_WHOLLY_NO_VALUE.fullmatch(value))


def secret_at(text: str, start: int, end: int) -> Iterator[Span]:
    """The span without its quotes, unless it is too short, a reference or a word such as `expired`."""
    if _QUOTE.fullmatch(text, start, end):
        quote = '\\"' if text[start] == "\\" else text[end - 1]
        start = text.index(quote, start) + len(quote)
        end -= len(quote)
    elif _NEXT_WORD.fullmatch(text, start, end):
        return
    if end - start >= SHORTEST and not is_reference(text[start:end]):
        yield start, end


def secrets_of(found: re.Match[str]) -> Iterator[Span]:
    """Each group without a name is a secret's place."""
    for group in range(1, found.re.groups + 1):
        if group not in found.re.groupindex.values() and found.start(group) >= 0:
            yield from secret_at(found.string, *found.span(group))


def is_no_word(value: str) -> bool:
    return len(value) >= 8 and bool(_RANDOM.fullmatch(value[:WINDOW]))


def is_key_like(value: str) -> bool:
    """Long, and not made of words."""
    value = value[:WINDOW]
    is_mixed = is_no_word(value) or value[1:] not in (value[1:].lower(), value[1:].upper())
    return (
        is_mixed and bool(_KEY_LIKE.fullmatch(value)) and not (_WORDY.fullmatch(value) or _CAMEL_CASE.fullmatch(value))
    )


def is_encoded(value: str) -> bool:
    """Whether it is base64 of a text or a key, and not a word that happens to fit the alphabet."""
    if len(value) < 8 or not _BASE64.fullmatch(value):
        return False
    decoded = base64.b64decode(value[:WINDOW]).decode("latin-1").rstrip()
    is_text = decoded.isascii() and " ".join(decoded.split()).isprintable()
    return is_text or value.endswith("=") or (is_key_like(value) and not value.islower())
