"""Fitted parameters that a MODEL keeps: plain fields as JSON, and arrays beside them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict

from beamsight.support.settings import Settings


class Stored(Settings):
    """A field is a plain value, an array, or another `Stored`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The fields that suit JSON, and the arrays by their path, such as "lidar.ground"."""
        apart = {name for name, value in self if isinstance(value, np.ndarray | Stored)}
        values, arrays = self.model_dump(exclude=apart), {}
        for name, value in self:
            if isinstance(value, Stored):
                values[name], own = value.stored()
                arrays |= {f"{name}.{path}": array for path, array in own.items()}
            elif isinstance(value, np.ndarray):
                arrays[name] = value
        return values, arrays

    @classmethod
    def restored(
        cls, values: Mapping[str, Any], arrays: Mapping[str, np.ndarray], where: str
    ) -> Self:
        """The inverse of `stored`. A failure is one line that begins with `where`."""
        fields = dict(values)
        for path, array in arrays.items():
            *parents, name = path.split(".")
            owner = fields
            for parent in parents:
                owner[parent] = dict(owner.get(parent) or {})
                owner = owner[parent]
            owner[name] = array
        return cls.checked(fields, where)
