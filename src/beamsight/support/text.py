"""Users' lists and names."""

import re
from collections.abc import Iterable

_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d*\Z))")


def words(given: str | Iterable[str]) -> list[str]:
    """A list as it is, or one string cut at its commas and spaces."""
    return given.replace(",", " ").split() if isinstance(given, str) else list(given)


def as_cell(name: str) -> str:
    """With an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def from_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
