"""Fitted parameters that a MODEL keeps: plain fields as JSON, and arrays beside them."""

from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict

from beamsight.support.settings import Settings


class Stored(Settings):
    """A field is a plain value, an array, or another `Stored`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The fields that suit JSON, and the arrays by their path, such as "lidar.ground"."""
        fields = self._fields()
        apart = {name for name, value in fields.items() if isinstance(value, np.ndarray | Stored)}
        values, arrays = self.model_dump(exclude=apart), dict[str, np.ndarray]()
        for name, value in fields.items():
            if isinstance(value, Stored):
                values[name], own = value.stored()
                arrays |= {f"{name}.{path}": array for path, array in own.items()}
            elif isinstance(value, np.ndarray):
                arrays[name] = value
        return values, arrays

    @cached_property
    def digest(self) -> bytes:
        """Equal only for equal fields, so it can name what was computed from them."""
        values, arrays = self.stored()
        parts = [repr((type(self), values)).encode(), *(a.tobytes() for a in arrays.values())]
        return blake2b(b"".join(parts)).digest()

    def changed(self, **fields: Any) -> Self:
        """Unlike `model_copy`, this does not carry cached properties over."""
        return type(self)(**self._fields() | fields)

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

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
