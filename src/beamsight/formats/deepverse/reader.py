"""DeepVerse 6G: ray-traced scenes as a `Recording`, with CSI and sweeps computed from the rays."""

import math
import posixpath
from typing import Any, NamedTuple

import numpy as np

from beamsight.formats.decoders import scene_column
from beamsight.formats.deepverse.config import RadioConfig, radio_config
from beamsight.formats.deepverse.matlab_script import MatlabScript
from beamsight.formats.deepverse.rays import User, decode_rays
from beamsight.formats.deepverse.scenario import Moment, Scenario
from beamsight.formats.options import ReadOptions
from beamsight.formats.source import Source, widened
from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.channel import csi_from_paths
from beamsight.geometry.codebook import NUM_BEAMS, sweep_power
from beamsight.recording.blocks import contiguous_blocks
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.recording.recording import SIMULATED_NOTE, Recording, best_beams
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import TooLargeError
from beamsight.support.progress import with_progress

STORES_RAYS = True
DRIVE_GAP_S = 5.0
FEWEST_DRIVES = 4
"""With fewer, there are not enough to hold out, and contiguous blocks are held out instead."""
ANTENNA_REACH_M = 2.5
"""How far a user's antenna may be from the middle of the vehicle that carries it."""

Scene = dict[int, User]
"""A scene's users by their number in it."""


class _Row(NamedTuple):
    scene: int
    vehicle: str
    user: User | None


def read(source: Source, indexes: list[str], options: ReadOptions) -> Recording:
    name = source.describe()
    if stated := options.stated_units:
        raise BeamsightError(f"{name}: DeepVerse has its own units, so takes no {min(stated)}")
    source, config_name = _whole_scenario(source, indexes)
    scenario = Scenario(source, posixpath.dirname(posixpath.dirname(config_name)))
    # Only ASCII matters in the script, and MATLAB saves comments in the machine's own encoding.
    text = source.read(config_name).decode("utf-8-sig", errors="replace")
    script = MatlabScript(text, source.describe(config_name))
    folders = scenario.scene_folders()
    config = radio_config(script, scenario.carrier_hz(), options)
    moments = scenario.trajectory(max(folders))
    scenes, station_m, problems = _read_rays(scenario, folders, config)
    rows = _rows(list(folders), scenes, moments)
    frame = np.array([row.scene for row in rows])
    columns, timing_notes = _timing(frame, moments)
    for sensor in ("camera", "lidar"):
        wanted = script.identifiers(f"dv.{sensor}_id")
        names, other = scenario.sensor_files(sensor, config.base_station, wanted, frame.tolist())
        columns[sensor], missing = scene_column(source, sensor, names)
        problems += other + missing
    layout = config.layout.model_copy(update={"array_height_m": float(station_m[2])})
    users = [row.user for row in rows]
    columns |= _radio(users, layout)
    silent = np.isnan(columns["power_db"][:, 0]) & np.array([user is not None for user in users])
    return Recording(
        name=name,
        path=source.path,
        linked_folders=tuple(source.followed.values()),
        frame=frame,
        vehicle=np.array([row.vehicle for row in rows]),
        position_m=np.array([u.location_m if u else [np.nan] * 3 for u in users]) - station_m,
        blocked=np.array([user.blocked if user else np.nan for user in users], float),
        problems=(*problems, *Problem.in_rows("no signal", "csi", silent, frame)),
        stores_rays=True,
        notes=(SIMULATED_NOTE, _summary(config), *config.notes, *timing_notes),
        **columns,
    )


def _whole_scenario(source: Source, indexes: list[str]) -> tuple[Source, str]:
    """A source that reaches wireless/ too, even if the user named param/ or config.m."""
    if len(indexes) > 1:
        raise BeamsightError(
            f"{source.describe()}: holds {len(indexes)} scenarios; name one, "
            f"such as {source.describe(indexes[0])}"
        )
    source, (config_name,) = widened(source, indexes)
    return source, config_name


def _read_rays(
    scenario: Scenario, folders: dict[int, str], config: RadioConfig
) -> tuple[dict[int, Scene], np.ndarray, list[Problem]]:
    """The scenes whose ray files could be read, and the base station's location."""
    source, station = scenario.source, config.base_station
    scenes: dict[int, Scene] = {}
    faults: dict[str, list[str]] = {"damaged file": [], "missing file": []}
    station_m = None
    for number, folder in with_progress(folders.items(), "Reading rays", len(folders)):
        names = scenario.ray_files(folder, station)
        if not names:
            expected = f"expected a ray file such as BS{station}_UE_0-1.mat"
            faults["missing file"].append(f"{source.describe(folder)}: {expected}")
        for first_user, name in names.items():
            try:
                rays = source.decode(name, lambda content: decode_rays(content, config))
            except TooLargeError:
                raise
            except BeamsightError as error:
                faults["damaged file"].append(str(error))
                continue
            scenes.setdefault(number, {}).update(enumerate(rays.users, first_user))
            station_m = rays.station_m if station_m is None else station_m
    if not any(scenes.values()):
        causes = [*faults["damaged file"], *faults["missing file"]]
        raise BeamsightError(causes[0] if causes else f"{source.describe()}: no scene has a user")
    if station_m is None:
        station_m = scenario.station_location_m(folders[min(scenes)], station)
    problems = [Problem(kind, "csi", len(met), met[0]) for kind, met in faults.items() if met]
    return scenes, station_m, problems


def _rows(numbers: list[int], scenes: dict[int, Scene], moments: list[Moment] | None) -> list[_Row]:
    """A scene without readable rays keeps its other sensors, for the vehicles of the one before."""

    def named_users(number: int) -> dict[str, User]:
        return _identify(scenes[number], moments[number].objects if moments else {})

    rows: list[_Row] = []
    users = named_users(min(scenes))
    for number in numbers:
        if number in scenes:
            users = named_users(number)
        rows += [_Row(number, name, users[name] if number in scenes else None) for name in users]
    return rows


def _identify(scene: Scene, objects: dict[str, tuple[float, float]]) -> dict[str, User]:
    """Users by the trajectory's ids: their own numbers shift whenever one enters or leaves."""
    unclaimed = dict(objects)
    named = {}
    for number, user in scene.items():
        distances_m = {name: math.dist(xy, user.location_m[:2]) for name, xy in unclaimed.items()}
        name = min(distances_m, key=distances_m.__getitem__, default="")
        if distances_m.get(name, math.inf) <= ANTENNA_REACH_M:
            del unclaimed[name]
        else:
            name = f"ue{number}"
        named[name] = user
    return named


def _timing(frame: np.ndarray, moments: list[Moment] | None) -> tuple[dict[str, Any], list[str]]:
    """The columns for time, drive and block, and a note if blocks stand in for drives."""
    if moments is None:
        columns: dict[str, Any] = {"drive": frame}
        cause = "There is no trajectory file, so no frame has history"
    else:
        time_s = np.array([moments[scene].time_s for scene in frame])
        step_s = np.diff(time_s, prepend=time_s[0])
        drive = 1 + np.cumsum((step_s > DRIVE_GAP_S) | (step_s < 0))
        columns = {"time_s": time_s, "drive": drive}
        if drive[-1] >= FEWEST_DRIVES:
            return columns, []
        cause = f"Gaps in time give fewer than {FEWEST_DRIVES} drives"
    columns["block"] = contiguous_blocks(frame)
    return columns, [f"{cause}; contiguous blocks of scenes are held out whole."]


def _radio(users: list[User | None], layout: CsiLayout) -> dict[str, Any]:
    """CSI, which stays as rays until a row is asked for, and the sweep that it implies."""
    paths = [user.paths if user else None for user in users]
    csi = LazyColumn(
        np.array([None if link is None else row for row, link in enumerate(paths)], object),
        lambda row: csi_from_paths(paths[row], layout).astype(np.complex64),
    )
    power_db = np.full((len(users), NUM_BEAMS), np.nan)
    for row, link in with_progress(enumerate(paths), "Sweeping beams", len(paths)):
        if link is not None and link.gain.any():
            power = sweep_power(csi_from_paths(link, layout), layout.array)
            # A lone ray leaves exact nulls, which no receiver's noise would let it see.
            power_db[row] = 10 * np.log10(np.maximum(power, 1e-6 * power.max()))
    return {
        "csi": csi,
        "csi_layout": layout,
        "power_db": power_db,
        "best_beam": best_beams(power_db),
        "num_beams": NUM_BEAMS,
    }


def _summary(config: RadioConfig) -> str:
    layout = config.layout
    return (
        f"CSI and sweeps are computed from up to {config.num_paths} rays a link, for base station "
        f"{config.base_station} with {layout.array.columns}x{layout.array.rows} antennas and "
        f"{len(layout.subcarriers)} of {layout.num_subcarriers} subcarriers."
    )
