"""Ranges of versions as npm and Poetry write them, put as pip's."""

import re

NUMBERS = r"v?(\d{1,9}|[xX*])(?:\.(\d{1,9}|[xX*]))?(?:\.(\d{1,9}|[xX*]))?(?:\.\*|[-+]?[a-zA-Z][\w.+-]*|[-+][\w.+-]+)?"
COMPARISON = re.compile(rf"([<>!=~]=|~>|[<>=~^]|){NUMBERS}")


def as_specifiers(written: str) -> tuple[str, ...]:
    """One for each alternative. Raises ValueError if it is no range."""
    return tuple(_all_of(alternative) for alternative in re.split(r"\|\|?", written))


def _all_of(written: str) -> str:
    written = " ".join(written.replace(",", " ").split())
    if " - " in written:
        written = ">=" + written.replace(" - ", " <=")
    comparisons = re.sub(r"(?<=[<>=~^]) ", "", written).split()
    return ",".join(filter(None, map(_one, comparisons)))


def _one(comparison: str) -> str:
    if not (found := COMPARISON.fullmatch(comparison)):
        raise ValueError(comparison)
    sign, *parts = found.groups(default="*")
    numbers = [int(part) for part in re.split(r"[xX*]", " ".join(parts))[0].split()]
    if not numbers:
        return "<0" if sign in ("<", ">") else ""
    version = _dotted(numbers)
    match sign:
        case ">=" | "<":
            return f"{sign}{version}"
        case ">":
            return f">={_after(numbers)}"
        case "<=":
            return f"<{_after(numbers)}"
        case "!=":
            return f"!={version}.*"
        case "^":
            first_not_zero = next((place for place, number in enumerate(numbers) if number), len(numbers))
            return f">={version},<{_after(numbers[: first_not_zero + 1])}"
        case "~" | "~>":
            return f">={version},<{_after(numbers[:2])}"
        case "~=":
            return f">={version},<{_after(numbers[:-1] or numbers)}"
    return f"=={version}.*"


def _after(numbers: list[int]) -> str:
    return _dotted([*numbers[:-1], numbers[-1] + 1])


def _dotted(numbers: list[int]) -> str:
    return ".".join(map(str, numbers))
