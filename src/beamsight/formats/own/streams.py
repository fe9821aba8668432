"""Matching a sensor that has its own clock and rate to the frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from beamsight.formats.options import TimeUnit
from beamsight.formats.units import in_seconds
from beamsight.recording.frame import MAX_AGE_S
from beamsight.support.errors import BeamsightError


@dataclass(frozen=True)
class Stream:
    """A sensor's measurements with their own times, in any order.

    A frame takes the latest one that is not after it. None serves twice: a repeated sweep would
    hand the model its own label, and a repeated fix would look like a stop.
    """

    time_s: ArrayLike
    """Datetimes, or numbers in the `time_unit` of the table."""
    values: Sequence[Any] | np.ndarray
    vehicle: ArrayLike | None = None
    """Whose each measurement is. GNSS, sweeps and CSI need it where there are several vehicles."""
    offset_s: float = 0.0
    """Added to `time_s` to give the frames' clock."""
    max_age_s: float = MAX_AGE_S

    def match(
        self,
        frame_s: np.ndarray,
        vehicle: np.ndarray | None,
        name: str,
        unit: TimeUnit | None = None,
    ) -> np.ndarray:
        """Each row's place in `values`, or -1. Without `vehicle`, a frame's rows share it."""
        own = pd.DataFrame(
            {"time_s": seconds(self.time_s, name, unit) + self.offset_s, "vehicle": ""}
        )
        if len(own) != len(self.values):
            raise BeamsightError(f"{name}: has {len(self.values)} values for {len(own)} times")
        rows = pd.DataFrame({"time_s": frame_s, "vehicle": ""})
        if vehicle is not None and self.vehicle is not None:
            if np.shape(self.vehicle) != (len(own),):
                raise BeamsightError(f"{name}: needs a vehicle for each of its {len(own)} times")
            own["vehicle"], rows["vehicle"] = np.asarray(self.vehicle).astype(str), vehicle
        elif vehicle is not None and len(set(vehicle)) > 1:
            raise BeamsightError(f"{name}: there are several vehicles, so its Stream needs vehicle")
        own = own.assign(place=own.index).dropna().sort_values("time_s", kind="stable")
        frames = rows.drop_duplicates().sort_values("time_s", kind="stable")
        found = pd.merge_asof(frames, own, on="time_s", by="vehicle", tolerance=self.max_age_s)  # type: ignore[arg-type]
        found = found.dropna().drop_duplicates("place")
        if found.empty:
            raise BeamsightError(
                f"{name}: none of its measurements lies up to {self.max_age_s:g} s before a frame "
                "of its vehicle; see offset_s and max_age_s"
            )
        return rows.merge(found, how="left")["place"].fillna(-1).to_numpy(int)


def seconds(times: Any, name: str, unit: TimeUnit | None) -> np.ndarray:
    """From numbers, or from dates and times, which are UTC unless they say otherwise."""
    try:
        series = pd.Series(times)
        if pd.api.types.is_datetime64_any_dtype(series):
            series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
        if pd.api.types.is_timedelta64_dtype(series):
            return series.dt.total_seconds().to_numpy(float, na_value=np.nan)
        return in_seconds(series.to_numpy(float, na_value=np.nan), unit, name)
    except (TypeError, ValueError) as error:
        raise BeamsightError(f"{name}: times must be seconds or datetimes: {error}") from error
