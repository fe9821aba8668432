"""A fault in the data that does not stop it from being used."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    kind: str
    """A short fixed phrase, such as "missing file"."""
    sensor: str
    count: int
    """How many frames have it."""
    example: str
    """Where it first occurs: a file or a frame."""

    @classmethod
    def in_rows(
        cls, kind: str, sensor: str, faulty: np.ndarray, frame: np.ndarray
    ) -> list[Problem]:
        """The problem that counts the `faulty` rows, or none if there are none."""
        if not faulty.any():
            return []
        return [cls(kind, sensor, int(faulty.sum()), f"frame {frame[faulty][0]}")]

    def __str__(self) -> str:
        frames = "1 frame" if self.count == 1 else f"{self.count} frames"
        return f"{self.sensor}: {self.kind} in {frames} (first: {self.example})"
