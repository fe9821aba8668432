"""What a user may say about how DATA is read. MODEL remembers all but the units."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator

from beamsight.recording.impairments import Impairments
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BAND
from beamsight.support.settings import Settings

TimeUnit = Literal["s", "ms", "us", "ns"]
PowerUnit = Literal["linear", "db"]


class Units(Settings):
    """How a file's numbers are meant. That holds for no other file, so it is never stored."""

    time_unit: TimeUnit | None = Field(default=None, exclude=True)
    power_unit: PowerUnit | None = Field(default=None, exclude=True)
    first_beam: Literal[0, 1] | None = Field(default=None, exclude=True)

    @field_validator("time_unit", "power_unit", mode="before")
    @classmethod
    def _in_any_case(cls, unit: Any) -> Any:
        return unit.lower() if isinstance(unit, str) else unit

    @property
    def stated_units(self) -> dict[str, Any]:
        return {
            name: value for name in Units.model_fields if (value := getattr(self, name)) is not None
        }


class ReadOptions(Units):
    """With choices for data that stores rays, from which CSI is computed. None keeps its own."""

    array: str | None = None
    """Columns by rows, such as "4x4"."""
    subcarriers: str | None = None
    """A Python slice of the band's subcarriers, such as "0:512:64", or a list: "0,1,4,9"."""
    num_paths: PositiveInt | None = None
    base_station: PositiveInt | None = None
    impairments: Impairments = Impairments()
    """Unlike the others, these apply to any data with CSI."""

    def updated(self, given: Mapping[str, Any]) -> Self:
        """With a user's keywords: these fields and those of `Impairments`, side by side."""
        values = self.model_dump() | self.stated_units
        for name, value in given.items():
            if name in Impairments.model_fields or name == "impairment_seed":
                is_off = name == "snr_db" and value == math.inf
                values["impairments"][name.removeprefix("impairment_")] = None if is_off else value
            else:
                values[name] = value
        return self.checked(values, "reading options")

    @property
    def for_rays(self) -> Self:
        return self.model_copy(update={"impairments": Impairments()})


def parse_array(text: str) -> tuple[int, int]:
    """Columns and rows."""
    match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX]\s*([1-9]\d*)\s*", text)
    if match is None:
        raise BeamsightError(f"--array {text}: expected columns by rows, such as 4x4")
    return int(match[1]), int(match[2])


def parse_subcarriers(text: str, num_subcarriers: int) -> tuple[int, ...]:
    """Unlike a Python slice, one that passes the end of the band is refused and not cut short."""
    BAND.check(num_subcarriers, "the band")
    compact = "".join(text.split())
    chosen: range | list[int]
    if match := re.fullmatch(r"(\d*):(\d*)(?::([1-9]\d*)?)?", compact):
        chosen = range(int(match[1] or 0), int(match[2] or num_subcarriers), int(match[3] or 1))
    elif re.fullmatch(r"\d+(,\d+)*", compact):
        chosen = sorted(set(map(int, compact.split(","))))
    else:
        raise BeamsightError(
            f"--subcarriers {text}: expected start:stop:step, such as 0:512:64, or a list: 0,1,4,9"
        )
    if not chosen or chosen[-1] >= num_subcarriers:
        raise BeamsightError(
            f"--subcarriers {text}: expected some of the band's {num_subcarriers} subcarriers, "
            f"0 to {num_subcarriers - 1}"
        )
    return tuple(chosen)
