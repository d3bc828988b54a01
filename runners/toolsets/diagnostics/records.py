"""Reads the records that the model asks for. A filter or an order tells as much as a value, so all are checked."""

import ast
import difflib
import json
import re
from contextlib import suppress
from typing import Any

from runners.errors import Problem
from runners.toolsets.diagnostics import credentials
from runners.toolsets.diagnostics.api import Odoo
from runners.toolsets.diagnostics.tools import ReadLiveRecords
from storage.models import Json

# Not `any`, whose value is another domain: a dotted path says the same.
OPERATORS = (
    *("=", "!=", "<", "<=", ">", ">=", "in", "not in"),
    *("like", "not like", "ilike", "not ilike", "=like", "=ilike", "child_of", "parent_of"),
)
MAX_DEPTH = 5


class Withheld(Problem):
    def __init__(self, name: str) -> None:
        super().__init__(f"Refused: `{name}` may hold credentials or files, which Aval never reads.", "Do without it.")


class Records:
    def __init__(self, odoo: Odoo) -> None:
        self._odoo = odoo
        self._described: dict[str, dict[str, Json]] = {}

    async def read(self, query: ReadLiveRecords) -> tuple[int, list[Json]]:
        """How many records match, and the first of them."""
        model = query.model
        domain = _domain(query.domain)
        described = await self._describe(model)
        for name in (*query.fields, *_ordered_by(query.order)):
            await self._field(model, name)
        for path in (term[0] for term in domain if not isinstance(term, str)):
            await self._follow(model, path)
        fields = query.fields or ["id", *(name for name, field in described.items() if _is_usual(name, field))]
        rows = await self._odoo.search(model, domain, fields, order=query.order or None, limit=query.limit)
        count = len(rows) if len(rows) < query.limit else await self._odoo.call(model, "search_count", domain=domain)
        return count, [{name: row[name] for name in ("id", *fields) if name in row} for row in rows]

    async def _describe(self, model: str) -> dict[str, Json]:
        if credentials.in_model(model):
            raise Withheld(model)
        if model not in self._described:
            attributes = ["type", "relation", "related", "groups", "store"]
            self._described[model] = await self._odoo.call(model, "fields_get", attributes=attributes)
        return self._described[model]

    async def _field(self, model: str, name: str) -> Json:
        described = await self._describe(model)
        if credentials.in_field(name, described.get(name, {})):
            raise Withheld(f"{model}.{name}")
        if name not in described:
            nearest = ", ".join(difflib.get_close_matches(name, described, n=5, cutoff=0))
            raise Problem(f"`{model}` has no field `{name}` that Aval's user may read.", f"The nearest: {nearest}.")
        return described[name]

    async def _follow(self, model: str, path: str) -> None:
        *way, last = path.split(".")
        if len(way) >= MAX_DEPTH:
            raise Problem(f"`{path}` goes through more than {MAX_DEPTH} fields.", "Read it in two steps.")
        for name in way:
            if not (model := (await self._field(model, name)).get("relation", "")):
                raise Problem(f"`{name}` is not a relation.", "End the path there.")
        await self._field(model, last)


def _is_usual(name: str, field: Json) -> bool:
    is_plain = field.get("store") and field["type"] not in ("one2many", "many2many")
    return bool(is_plain) and name != "id" and not credentials.in_field(name, field)


def _domain(text: str) -> list[Any]:
    """Written as JSON, or as Python, as in Odoo's own code."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            domain = parse(text.strip() or "[]")
            if isinstance(domain, list) and all(term in ("&", "|", "!") or _is_condition(term) for term in domain):
                return domain
    raise Problem(
        "That is not a domain that Aval can check.",
        f'Write a list of "&", "|", "!" and [field.path, operator, value], with one of: {", ".join(OPERATORS)}.',
    )


def _is_condition(term: Any) -> bool:
    match term:
        case [str(), operator, value] if operator in OPERATORS:
            values = value if isinstance(value, list | tuple) else [value]
            return all(isinstance(each, str | int | float | None) for each in values)
    return False


def _ordered_by(order: str) -> list[str]:
    terms = [re.fullmatch(r"(\w+)( +(?i:asc|desc))?", term.strip(), re.ASCII) for term in order.split(",") if order]
    if not all(terms):
        raise Problem("That is not an order that Aval can check.", "Write it as `date desc, id`.")
    return [term[1] for term in terms if term]
