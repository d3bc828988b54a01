"""Secrets that their own shape gives away: private keys, vendors' tokens, and passwords in addresses."""

import re
from collections.abc import Iterator

from runners.teams.masking.lines import Span
from runners.teams.masking.values import is_reference

_KEY_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_END = r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_BODY = r"(?:\s|\\[rn]|[\w-]+: [^\n]*)*+[A-Za-z0-9+/]{20}(?:[A-Za-z0-9+/=\s]|\\[rn])*+"
_TOKENS = (
    r"sk-(?:ant|proj)-[\w-]{20,}",
    r"sk-[A-Za-z0-9]{40,}",
    r"[sr]k_live_[A-Za-z0-9]{20,}",
    r"xox[abeprs]-\d[\w-]{15,}",
    r"xapp-\d[\w-]{15,}",
    r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/\w{20,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{40,}",
    r"gl(?:pat|dt|rt)-[\w-]{20,}",
    r"(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b",
    r"(?:IQoJb3JpZ2lu|FwoGZXIvYXdz)[A-Za-z0-9+/=]{40,}",
    r"AIza[\w-]{35}",
    r"(?:npm|hf)_[A-Za-z0-9]{34,}",
    r"pypi-AgE[\w-]{50,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"eyJ[\w-]{10,2000}+\.eyJ[\w-]{10,}+\.[\w-]{20,}",
    r"gl(?:ptt|cbt|oas|agent|soat|ft|imt)-[\w-]{20,}",
    r"hv[sbr]\.[\w-]{24,}",
    r"do[opr]_v1_[a-f0-9]{64}",
    r"dckr_(?:pat|oat)_[\w-]{20,}",
    r"(?:glsa|glc|whsec|shpat|shpss|sntrys|sntryu|sbp|gsk|lin_api|rubygems)_(?=[a-z_]{0,40}+[A-Z0-9])[\w+/=]{32,}",
    r"tskey-[a-z]{3,10}-\w{8,}+-\w{20,}",
    r"ya29\.[\w.-]{40,}",
    r"GOCSPX-[\w-]{28}",
    r"ATATT3[\w=-]{100,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    r"SWMTKN-1-[a-z0-9]{40,}+-[a-z0-9]{25}",
    r"SWMKEY-1-[A-Za-z0-9+/]{43}",
    r"K10[a-f0-9]{64}::\w{1,20}:\w{16,}",
    r"\w{14}\.atlasv1\.[\w=-]{60,}",
    r"discord(?:app)?\.com/api/webhooks/\d++/[\w-]{60,}",
    r"(?:bot)?\d{8,10}:AA[\w-]{33}",
)
_PRIVATE_KEY = re.compile(
    rf"{_KEY_BEGIN}{_KEY_BODY}(?:{_KEY_END})?|^(?:[A-Za-z0-9+/=]{{1,80}}+\r?\n){{1,60}}+{_KEY_END}", re.MULTILINE
)
"""Either half may be missing, as after `head` or `tail`."""
_TOKEN = re.compile(rf"(?:(?<!\w)(?<![A-Za-z]-)|(?<=\\n))(?:{'|'.join(_TOKENS)})", re.ASCII)

CUES = (r"://\S{1,300}?@", "authorization")
_NO_PORT = r"(?!\d{2,5}[/?,'])"
_HOST = r"(?=[\w.:,%${}<>()\[\]-]{0,200}+(?:[/?#\s\"'`;\\]|$))"
_IN_CONTEXT = re.compile(
    rf"://[^\s/:\[]{{0,100}}+:{_NO_PORT}(?P<url>[^\s/\"]{{3,200}})@{_HOST}"
    rf"|://[^\s/:@\[]{{0,100}}+:{_NO_PORT}(?P<url_with_slash>[^\s\"]{{3,200}}?)@{_HOST}"
    r"|(?i:authorization: *(?:bearer|basic|token) +)(?P<header>[\w.~+/=-]{8,})"
    r"|:(?P<hash>\$(?:1|2[aby]|5|6|y|apr1)\$[\w./$]{20,})"
)


def unmistakable(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _TOKEN.finditer(text))
    if "PRIVATE KEY" in text:
        for found in _PRIVATE_KEY.finditer(text):
            yield found.start(), found.start() + len(found[0].rstrip())


def in_context(text: str, start: int, end: int) -> Iterator[Span]:
    for found in _IN_CONTEXT.finditer(text, start, end):
        assert found.lastgroup
        if not is_reference(found[found.lastgroup]):
            yield found.span(found.lastgroup)
