"""From a link's fitted paths to a position: which path, which wrap of its range, and how sure.

A path's `reading` is (cosine with the panel's up axis, cosine with its left axis, range in metres).
"""

import math
from typing import NamedTuple

import numpy as np

from beamsight.geometry.radius import radius95_m
from beamsight.sensors.csi_fit import compiled
from beamsight.sensors.csi_limits import NEAREST_RANGE_M

STATUSES = (
    "ok",
    "ambiguous range",
    "ambiguous angle",
    "off the road",
    "no signal",
    "range lost",
    "poor fit",
)
OK, AMBIGUOUS_RANGE, AMBIGUOUS_ANGLE, OFF_THE_ROAD, NO_SIGNAL, RANGE_LOST, POOR_FIT = range(
    len(STATUSES)
)

SETTLED_DOUBT = 0.001
"""A range is settled when all its other wraps together are less probable than this."""
OFF_ROAD_DENSITY = 0.005
"""Per metre of height: a path that ends at a less likely height has not come straight."""
CAR_HEIGHT_M = 1.6
BOUNCE_HEIGHT_M = 0.7
"""How far a bounce off the road, too close to be resolved, typically moves the height."""
NEARER_NATS_PER_M = 0.02
"""A preference for the nearer wrap in the answer. It plays no part in calling a range settled."""
EARLIER_BY_M = 1.0
ZERO_DELAY_M = 0.1
"""Any strong path this close to no delay shows that the range is lost."""
ABSORBED_MISFIT = 2.0
"""The fitted paths absorb about half of the errors of a small array."""
MOST_MISFIT = 0.1
"""Of `antenna_misfit`. Phase errors of about 18 degrees give this much."""
UNRESOLVED_VARIANCE = (1.0, 1.0, 1e6)


class Site(NamedTuple):
    world_from_panel: np.ndarray
    units_per_turn: np.ndarray
    misfit_variance: np.ndarray
    """(2,) of the two cosines, for each unit of variance in the antennas' gains."""
    resolved: np.ndarray
    """(3,) which parts of a reading the CSI holds."""
    heights: np.ndarray
    """(kind, 3) where a path may end: weight, metres above the array, and the deviation of that."""
    known_up_m: float
    """The vehicle's antenna above the array, or NaN."""
    wrap_m: float
    max_range_m: float
    strong_share: float


class _Path(NamedTuple):
    amplitude: float
    reading: np.ndarray
    spread: np.ndarray
    """The variances of `reading`."""
    status: int
    doubt_m: float
    """How far off the status may leave it."""


@compiled
def place_links(
    gain: np.ndarray, turns: np.ndarray, variance: np.ndarray, misfit: np.ndarray, site: Site
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions (link, 3), 95% radii and indexes into `STATUSES`, from `FoundPaths`."""
    position_m, radius_m = np.full((len(gain), 3), np.nan), np.full(len(gain), np.nan)
    status = np.full(len(gain), NO_SIGNAL)
    for link in range(len(gain)):
        weakest = max([abs(value) for value in gain[link]]) * math.sqrt(site.strong_share)
        if weakest > 0:
            paths = [
                _read(abs(gain[link, path]), turns[link, path], variance[link, path], site)
                for path in range(gain.shape[1])
                if abs(gain[link, path]) >= weakest
            ]
            direct, status[link] = _choose(paths, site)
            reading, spread, doubt_m = direct.reading, direct.spread.copy(), direct.doubt_m
            spread[:2] += ABSORBED_MISFIT * misfit[link] * site.misfit_variance
            if site.resolved[2] and _has_lost_range(direct, paths, site):
                status[link] = RANGE_LOST
                reading[2] = _range_by_height(reading, site)
                doubt_m = max(doubt_m, reading[2])
            elif misfit[link] > MOST_MISFIT:
                status[link], doubt_m = POOR_FIT, max(doubt_m, 2 * reading[2])
            if reading[2] > 0:
                radius_m[link] = max(_locate(reading, spread, site, position_m[link]), doubt_m)
    return position_m, radius_m, status


@compiled
def _choose(paths: list[_Path], site: Site) -> tuple[_Path, int]:
    """The strongest path, unless an earlier one is beyond doubt; and the link's status."""
    direct = paths[0]
    for path in paths:
        if path.amplitude > direct.amplitude:
            direct = path
    for path in paths:
        if path.status == OK and path.reading[2] < direct.reading[2] - EARLIER_BY_M:
            direct = path
    is_suspect = direct.status == OK and _is_outshone(direct, paths, site)
    return direct, AMBIGUOUS_RANGE if is_suspect else direct.status


@compiled
def _has_lost_range(direct: _Path, paths: list[_Path], site: Site) -> bool:
    """Whether a path has no delay, as when the receiver takes the first arrival for time zero."""
    for path in paths:
        if _from_whole_wraps_m(path, site) < ZERO_DELAY_M:
            return True
    return _from_whole_wraps_m(direct, site) < NEAREST_RANGE_M


@compiled
def _from_whole_wraps_m(path: _Path, site: Site) -> float:
    return abs((path.reading[2] + site.wrap_m / 2) % site.wrap_m - site.wrap_m / 2)


@compiled
def _range_by_height(reading: np.ndarray, site: Site) -> float:
    """Where the ray reaches the likeliest height. Failing that, a whole wrap may be the truth."""
    range_m = site.heights[0, 1] / _direction(reading, site, 2)
    if site.resolved[0] and 0 < range_m < site.max_range_m:
        return range_m
    range_m = reading[2] if reading[2] > NEAREST_RANGE_M else site.wrap_m
    return range_m if range_m < site.max_range_m else np.nan


@compiled
def _is_outshone(path: _Path, paths: list[_Path], site: Site) -> bool:
    """Whether a far longer path lost less on its way, which hints that this one has wrapped."""
    for other in paths:
        is_far = other.reading[2] > path.reading[2] + site.wrap_m / 2
        if is_far and other.amplitude * other.reading[2] > path.amplitude * path.reading[2]:
            return True
    return False


@compiled
def _read(amplitude: float, turns: np.ndarray, variance: np.ndarray, site: Site) -> _Path:
    reading, spread = np.empty(3), np.empty(3)
    for axis in range(3):
        unit = site.units_per_turn[axis]
        reading[axis] = ((turns[axis] + np.pi) % (2 * np.pi) - np.pi) * unit
        spread[axis] = (
            variance[axis] * unit**2 if site.resolved[axis] else UNRESOLVED_VARIANCE[axis]
        )
    rise = _direction(reading, site, 2)
    if site.resolved[2]:
        status, doubt_m = _unwrap(reading, spread, rise, site)
    else:
        reading[2] = site.known_up_m / rise
        status, doubt_m = OK if 0 < reading[2] <= site.max_range_m else OFF_THE_ROAD, 0.0
    for axis in range(2):
        # Elements more than half a wavelength apart see two directions alike.
        alias = abs(reading[axis]) - 2 * np.pi * site.units_per_turn[axis]
        if status == OK and site.resolved[axis] and alias**2 + reading[1 - axis] ** 2 < 1:
            status = AMBIGUOUS_ANGLE
    if status in (OFF_THE_ROAD, AMBIGUOUS_ANGLE):
        doubt_m = max(doubt_m, reading[2])
    return _Path(amplitude, reading, spread, status, doubt_m)


@compiled
def _unwrap(reading: np.ndarray, spread: np.ndarray, rise: float, site: Site) -> tuple[int, float]:
    """Set the range to the wrap at which the path ends at the likeliest height."""
    wrap_m = site.wrap_m
    nearest_m = reading[2] % wrap_m
    count = max(math.ceil((site.max_range_m - nearest_m) / wrap_m), 1)
    density, odds = np.ones(count), np.empty(count)
    for wraps in range(count):
        range_m = nearest_m + wraps * wrap_m
        if site.resolved[0]:
            density[wraps] = _height_density(range_m, rise, spread[0], site)
        odds[wraps] = (density[wraps] + OFF_ROAD_DENSITY) * math.exp(-NEARER_NATS_PER_M * range_m)
    best = odds.argmax()
    reading[2] = nearest_m + best * wrap_m
    if density[best] < OFF_ROAD_DENSITY:
        return OFF_THE_ROAD, 0.0
    doubt = 1 - density[best] / density.sum()
    return OK if doubt < SETTLED_DOUBT else AMBIGUOUS_RANGE, wrap_m if doubt > 0.05 else 0.0


@compiled
def _height_density(range_m: float, rise: float, rise_variance: float, site: Site) -> float:
    # A ray from height h that merges with its image at -h and seems to end at z leaves a residual
    # of (z^2 - h^2) / range^2. The fit would have noticed one above about five deviations.
    unnoticed_m2 = 5 * math.sqrt(rise_variance) * range_m**2
    hidden_m = min(BOUNCE_HEIGHT_M, (math.sqrt(CAR_HEIGHT_M**2 + unnoticed_m2) - CAR_HEIGHT_M) / 2)
    blur = range_m**2 * rise_variance + hidden_m**2
    density = 0.0
    for weight, up_m, deviation_m in site.heights:
        total = blur + deviation_m**2
        miss_m = range_m * rise - up_m
        density += weight * math.exp(-(miss_m**2) / (2 * total)) / math.sqrt(2 * np.pi * total)
    return density


@compiled
def _locate(reading: np.ndarray, spread: np.ndarray, site: Site, position_m: np.ndarray) -> float:
    """Write the position, and give the radius that holds 95% of its horizontal error."""
    is_known = not math.isnan(site.known_up_m)
    point = reading.copy()
    slope = _jacobian(point, site)
    # The reading nearest to the measured one, by its variances, that ends at the known height.
    for _ in range(4 if is_known else 0):
        miss_m = site.known_up_m - point[2] * slope[2, 2]
        for axis in range(3):
            miss_m -= slope[2, axis] * (reading[axis] - point[axis])
        pull = miss_m / _covariance(slope, spread, 2, 2)
        for axis in range(3):
            point[axis] = reading[axis] + spread[axis] * slope[2, axis] * pull
        slope = _jacobian(point, site)
    for axis in range(3):
        position_m[axis] = point[2] * slope[axis, 2]
    east, north = _covariance(slope, spread, 0, 0), _covariance(slope, spread, 1, 1)
    both = _covariance(slope, spread, 0, 1)
    if is_known:
        position_m[2] = site.known_up_m
        up = _covariance(slope, spread, 2, 2)
        east_up, north_up = _covariance(slope, spread, 0, 2), _covariance(slope, spread, 1, 2)
        east -= east_up**2 / up
        north -= north_up**2 / up
        both -= east_up * north_up / up
    return radius95_m(east, both, north)


@compiled
def _covariance(slope: np.ndarray, spread: np.ndarray, one: int, other: int) -> float:
    total = 0.0
    for axis in range(3):
        total += slope[one, axis] * spread[axis] * slope[other, axis]
    return total


@compiled
def _jacobian(reading: np.ndarray, site: Site) -> np.ndarray:
    """(3, 3) of east, north and up by the reading. Its last column is the direction."""
    slope, ahead = np.empty((3, 3)), max(_ahead(reading), 0.05)
    for axis in range(3):
        to_ahead, to_left, to_up = site.world_from_panel[axis]
        slope[axis, 0] = reading[2] * (to_up - to_ahead * reading[0] / ahead)
        slope[axis, 1] = reading[2] * (to_left - to_ahead * reading[1] / ahead)
        slope[axis, 2] = _direction(reading, site, axis)
    return slope


@compiled
def _direction(reading: np.ndarray, site: Site, axis: int) -> float:
    to_ahead, to_left, to_up = site.world_from_panel[axis]
    return to_ahead * _ahead(reading) + to_left * reading[1] + to_up * reading[0]


@compiled
def _ahead(reading: np.ndarray) -> float:
    """A flat panel cannot tell its front from its back, so the path is taken to be in front."""
    return math.sqrt(max(1 - reading[0] ** 2 - reading[1] ** 2, 0.0))
