"""The small text files that an index names, and the problems met while reading them."""

from collections import Counter

import numpy as np

from beamsight.formats.decoders import present_files
from beamsight.formats.deepsense.index import Index
from beamsight.formats.source import expecting
from beamsight.recording.problem import Problem
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import TooLargeError
from beamsight.support.progress import with_progress


class Files:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.source = index.source
        self.table = index.table
        self.where = index.source.describe(index.name)
        self.problems: list[Problem] = list(index.problems)
        self.notes: list[str] = list(index.notes)
        self.unread: dict[str, np.ndarray] = {}
        """By role, the rows whose file is missing or damaged."""

    def names(self, role: str) -> list[str | None]:
        cells = self.table[role] if role in self.table else [None] * len(self.table)
        return [cell if isinstance(cell, str) else None for cell in cells]

    def numbers(
        self, role: str, *, length: int | None, names: list[str | None] | None = None
    ) -> np.ndarray | None:
        """(row, length) from text files of numbers; None if none of them was downloaded."""
        names, missing = present_files(self.source, role, names or self.names(role))
        distinct = list(dict.fromkeys(filter(None, names)))
        if not distinct:
            return None
        values, damaged = {}, []
        for name in with_progress(distinct, f"Reading {role}", len(distinct)):
            try:
                values[name] = self.source.decode(name, lambda text: _parse_numbers(text, length))
            except TooLargeError:
                raise
            except BeamsightError as error:
                damaged.append(str(error))
        if not values:
            raise BeamsightError(damaged[0])
        self.problems += missing
        if damaged:
            self.problems.append(Problem("damaged file", role, len(damaged), damaged[0]))
        usual = Counter(map(len, values.values())).most_common(1)[0][0]
        for name, numbers in values.items():
            if len(numbers) != usual:
                raise BeamsightError(
                    f"{self.source.describe(name)}: a {role} of {len(numbers)} values, "
                    f"where the others have {usual}"
                )
        self.unread[role] = np.array([name not in values for name in names])
        places = {name: place for place, name in enumerate(values)}
        stack = np.array([*values.values(), [np.nan] * usual])
        return stack[[places.get(name or "", -1) for name in names]]

    def scalars(self, role: str, names: list[str | None] | None = None) -> np.ndarray | None:
        """(row,) from files of one number each, or from the index where it holds the numbers."""
        if f"{role} value" in self.table:
            return self.table[f"{role} value"].to_numpy(float)
        values = self.numbers(role, length=1, names=names)
        return None if values is None else values[:, 0]

    def report(self, kind: str, role: str, rows: np.ndarray) -> None:
        self.problems += Problem.in_rows(kind, role, rows, self.table["frame"].to_numpy(np.int64))


def _parse_numbers(content: bytes, length: int | None) -> list[float]:
    with expecting("a text file of numbers"):
        text = content.decode("utf-8-sig")
        numbers = list(map(float, (text if "." in text else text.replace(",", ".")).split()))
    if not numbers or length not in (None, len(numbers)):
        raise ValueError(f"holds {len(numbers)} numbers" + (f", not {length}" if length else ""))
    return numbers
