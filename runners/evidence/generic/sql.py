"""SQL, whose dialect no file declares. It parses if it does in one dialect, and is faulty only if it is in all."""

import logging
import re
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

DIALECTS = ("postgres", "mysql", "sqlite", "tsql", "oracle", "snowflake", "bigquery", "clickhouse")
# Lines for a client or a template engine, and quotes that the library does not know. Any of them can hold a stray `(`.
NOT_PLAIN_SQL = re.compile(
    r"\{[{%#]|<%|^[ \t]*(\\|\.[a-z]|:[a-z]|!!|(rem|remark|pro|prompt)\b)|\bfrom\s+stdin\b|\bn?q'", re.I | re.M
)
AFTER_NO_COMMA = (TokenType.COMMA, TokenType.R_PAREN, TokenType.FROM, TokenType.WHERE, TokenType.SEMICOLON)
OF_A_TEMPLATE = {TokenType.L_BRACE, TokenType.BLOCK_START}
NO_STATEMENTS = (exp.Alias, exp.Aliases, exp.Condition, exp.Tuple)

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)  # it would log the text that it cannot read


def parses(text: str) -> bool:
    text = re.sub(r"(?im)^[ \t]*go[ \t]*\r?$", ";", text)  # ends a batch in T-SQL
    return any(_parses(Dialect.get_or_raise(name), text) for name in DIALECTS)


def sure_fault(text: str) -> tuple[int, str] | None:
    """A line, and what is wrong there whatever the dialect."""
    if NOT_PLAIN_SQL.search(text):
        return None
    faults = []
    for name in DIALECTS:
        if not (fault := _unclosed(Dialect.get_or_raise(name), text)):
            return None
        faults.append(fault)
    return faults[0]


def _parses(dialect: Dialect, text: str) -> bool:
    """The library lets stray commas pass, takes `SELEC a` for an alias, and keeps what it cannot read as a command."""
    try:
        tokens = dialect.tokenize(text)
        statements = [statement for statement in dialect.parser().parse(tokens, text) if statement]
    except Exception:  # on text of another dialect it raises more than its own errors
        return False
    kinds = [token.token_type for token in tokens]
    has_stray_comma = any(one == TokenType.COMMA and other in AFTER_NO_COMMA for one, other in pairwise(kinds))
    if has_stray_comma or _unpaired(tokens) or not OF_A_TEMPLATE.isdisjoint(kinds):
        return False
    return not any(isinstance(statement, NO_STATEMENTS) or statement.find(exp.Command) for statement in statements)


def _unclosed(dialect: Dialect, text: str) -> tuple[int, str] | None:
    tokenizer = dialect.tokenizer()
    try:
        return _unpaired(tokenizer.tokenize(text))
    except TokenError:
        return tokenizer.tokens[-1].line if tokenizer.tokens else 1, "a quote or comment is never closed"


def _unpaired(tokens: list[Token]) -> tuple[int, str] | None:
    opened = []
    for token in tokens:
        if token.token_type == TokenType.L_PAREN:
            opened.append(token.line)
        elif token.token_type == TokenType.R_PAREN:
            if not opened:
                return token.line, "`)` closes nothing"
            opened.pop()
    return (opened[-1], "`(` is never closed") if opened else None
