"""The literal assignments of a MATLAB script, read as text. Nothing is ever evaluated."""

import math
import re

from beamsight.support.errors import BeamsightError

MOST_NUMBERS = 100_000
"""A longer range is a slip, and is refused before it fills the memory."""

_BLOCK_COMMENT = re.compile(r"^[ \t]*%\{[ \t]*$.*?^[ \t]*%\}[ \t]*$", re.MULTILINE | re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<ignored>%.*|\.\.\..*\n?)|"[^"\n]*"|(?<![\]).\d])'[^'\n]*'|\w+|.|\n""",
)
_ASSIGNMENT = re.compile(r"([\w.]+)\s*(\(.*?\))?\s*=(?!=)\s*(.*)", re.DOTALL)
_BRANCH = re.compile(r"(if|for|while|switch)\b")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"{_NUMBER}(?::{_NUMBER}){{0,2}}")


class MatlabScript:
    """A value is parsed only when asked for, so an expression that nobody needs does no harm."""

    def __init__(self, text: str, where: str) -> None:
        self.where = where
        self._values: dict[str, str] = {}
        for statement in _statements(text, where):
            if _BRANCH.match(statement):
                raise BeamsightError(f"{where}: expected only assignments, but found `{statement}`")
            if match := _ASSIGNMENT.fullmatch(statement):
                # Setting one element is not a literal. Keeping the statement makes that an error.
                self._values[match[1]] = statement if match[2] else match[3]

    def numbers(self, name: str, default: list[float] | None = None) -> list[float]:
        """A number, range, list or matrix, flattened by rows. Without a default it must be set."""
        if name not in self._values:
            if default is None:
                raise BeamsightError(f"{self.where}: expected a line `{name} = ...;`")
            return default
        written = self._values[name]
        words = re.findall(r"[^\s,;\[\]]+", re.sub(r"\s*:\s*", ":", written))
        words = [{"true": "1", "false": "0"}.get(word.lower(), word) for word in words]
        try:
            # Outside one pair of brackets, "[1 2] -1" is a subtraction and not a third number.
            if len(words) > 1 and not re.fullmatch(r"\[.*\]", written, re.DOTALL):
                raise ValueError(written)
            return [number for word in words for number in _expand(word)]
        except ValueError:
            raise BeamsightError(
                f"{self.where}: {name}: expected plain numbers or a range such as [0:7], "
                f"but found `{' '.join(written.split())}`"
            ) from None

    def identifiers(self, name: str) -> list[str]:
        """The quoted strings of a value, or else its numbers as text; none if it is not set."""
        quoted = re.findall(r"""["']([^"']*)["']""", written := self._values.get(name, ""))
        if quoted or not re.search(r"\d", written):
            return quoted
        return [f"{number:g}" for number in self.numbers(name)]


def _statements(text: str, where: str) -> list[str]:
    """Split at the semicolons, commas and line ends that lie outside brackets and strings."""
    statements: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.finditer(_BLOCK_COMMENT.sub("", "\n".join(text.splitlines()))):
        piece = " " if token["ignored"] else token[0]
        depth += (piece in ("[", "(", "{")) - (piece in ("]", ")", "}"))
        if depth <= 0 and piece in (";", ",", "\n"):
            statements.append([])
            depth = 0
        else:
            statements[-1].append(piece)
    joined = ["".join(pieces).strip() for pieces in statements]
    if depth:
        raise BeamsightError(f"{where}: expected a closing bracket in `{joined[-1].split()[0]}`")
    return joined


def _expand(word: str) -> list[float]:
    """`first`, `first:last` or `first:step:last`, which includes its end."""
    if not _RANGE.fullmatch(word):
        raise ValueError(word)
    parts = [float(part) for part in word.split(":")]
    first, step, last = parts[0], parts[1] if len(parts) == 3 else 1.0, parts[-1]
    if not step or not abs((last - first) / step) < MOST_NUMBERS:
        raise ValueError(word)
    return [first + step * index for index in range(math.floor((last - first) / step + 1e-9) + 1)]
