"""Tells from a name, such as `smtpAuthPass` or `client-key-data`, whether its value is a secret."""

import re
from functools import lru_cache

CUES = (
    "pass(?!ed|ive|ing)",
    r"auth(?!\)|enticat(?!ion_)|ori)",
    "encrypt ",
    *("pw", "secret", "token", "key", "psk", "cred", "salt", "pepper", "otp", "bearer", "community", "cookie"),
)
"""Each such name holds one of these."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS_OF_KEY = (
    "api|access|secret|private|priv|auth|encryption|encrypt|enc|crypt|decryption|master|signing|sign|licen[cs]e|app"
    "|application|shared|client|account|admin|root|unseal|recovery|hmac|jwt|session|cipher|nonce|logged_in|security"
    "|subscription|fernet|aes|webhook|write|routing|integration|service_role|validation|authentication|tls|wpa"
)
_PASSWORD = (
    r"pass(?:_?word|wd|_?phrase|code)|passwords|pwd|(?:_|bind|root|admin|auth|db|user|^u|^o)pw"
    r"|authtok|(?<!by)(?<!bad)(?<!com)(?<!sur)(?<!ask)(?<!multi)(?<!pg)pass"
)
_OTHER = (
    rf"secret|secret_id|token|psk|salt|pepper|community|credentials?|(?:^|_)(?:{_KINDS_OF_KEY})_?keys?"
    r"|(?:api|secret)key|masterauth|authentication_string|(?:erlang|auth|secret)_cookie|^setcookie"
    r"|(?:basic|http|redis|rediscli|cloud|neo_j|sst|proxy)_auth|wep_key|(?:^|_)(?:otp|bearer)"
)
_ENDING = (
    r"(?:_?(?:hash|hashed|sha|md|value|data|base|b|string|text|plain|plaintext|enc|encrypted|raw|hex"
    r"|old|new|current|previous|confirm|confirmation|prod|production|staging|dev|test|live|primary|secondary"
    r"|(?<=_)in|(?<=_)out|admin|root|master|replica|ro|rw|db)){0,2}$"
)
_IS_PASSWORD = re.compile(rf"(?:{_PASSWORD}){_ENDING}")
_IS_OTHER = re.compile(rf"(?:{_OTHER}){_ENDING}")
_MAY_BE = re.compile(rf"(?:key|auth|(?:^|_)(?:creds|pw)|cookie|^encrypt){_ENDING}|(?:^|_)(?:secret|password)s?_")
_IS_NOT = re.compile(
    r"(?:^|_)(?:no|ask|use|has|load|skip|prompt|show|allow|enable|disable|without|public|pub|publishable)_(?:[a-z]+_)?[a-z]+$"
    r"|(?:proxy|cgi|uwsgi|grpc|memcached|first|second|tests?)_pass$|^oldpwd$|nopasswd$"
    r"|(?:next|page|continuation|existing|pull)_(?:token|secret)$"
)
_IS_AN_ID = re.compile(
    r"(?:host|cache|idempotency|partition|sort|primary|foreign|row|object|ssh|gpg|lock|kms|dedup|group|s)_key$"
    r"|_(?:id|ids|name|arn|ref|file|path|url|uri|version|uid)$"
)
_PACKAGE = re.compile(r"-\d++$|^(?:base-passwd|sshpass|kpasswd)$")
LONGEST = 100


def is_secret(name: str) -> bool:
    return is_password(name) or _fits(_IS_OTHER, name[-LONGEST:])


def is_password(name: str) -> bool:
    """Unlike `token` and `secret`, these words seldom stand before the name of a thing."""
    return _fits(_IS_PASSWORD, name[-LONGEST:])


def may_be_secret(name: str) -> bool:
    """As `STRIPE_KEY` and `auth`: only the value can tell."""
    return _fits(_MAY_BE, name[-LONGEST:]) and not _IS_AN_ID.search(_words(name[-LONGEST:]))


def is_harmless(name: str) -> bool:
    """As `proxy_pass`, `nextPageToken` and `libsecret-1-0`, which only end like a secret's name."""
    return bool(_IS_NOT.search(_words(name[-LONGEST:])) or _PACKAGE.search(name[-LONGEST:]))


@lru_cache(4096)
def _fits(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(_words(name))) and not is_harmless(name)


def _words(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()
