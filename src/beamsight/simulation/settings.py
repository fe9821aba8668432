"""Everything that a settings file can say, in street axes. docs/simulator.md is the manual."""

from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import yaml
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from beamsight.recording.survey import Fmcw, Pinhole, Pose
from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.settings import Settings

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = ("quiet", "busy")
SECOND_STREET = PRESET_FOLDER / "second-street.yaml"
"""For testing only. Give it as the settings file of either preset."""

ROAD_A_VEHICLE_M = 16.0
"""With less lane than this for each, a bus would not fit and the traffic would not move."""


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("the first number must be below the second")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_rising)]
Share = Annotated[float, Field(ge=0, le=1)]
Points = tuple[tuple[float, float], ...]


class Lane(Settings):
    y_m: float
    direction: Literal[1, -1]


class Road(Settings):
    azimuth_deg: float
    """Of the x axis, from east towards north."""
    extent_x_m: Span
    """A vehicle that leaves at one end comes back at the other."""
    coverage_x_m: Span
    """Where a vehicle can be connected."""
    lanes: tuple[Lane, ...] = Field(min_length=1)
    lane_width_m: float = Field(default=3.2, ge=2.8)
    crossing_x_m: float
    pavements_y_m: tuple[float, float]
    parking_m: Points = ()

    @property
    def length_m(self) -> float:
        return self.extent_x_m[1] - self.extent_x_m[0]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        start_m, end_m = self.extent_x_m
        if self.coverage_x_m[0] < start_m + 5 or self.coverage_x_m[1] > end_m - 5:
            raise ValueError("coverage_x_m must lie at least 5 m inside extent_x_m")
        if self.coverage_x_m[1] - self.coverage_x_m[0] < 10:
            raise ValueError("coverage_x_m must be at least 10 m long")
        centres_m = sorted(lane.y_m for lane in self.lanes)
        if any(b - a < 2.8 for a, b in pairwise(centres_m)):
            raise ValueError("lanes must be at least 2.8 m apart")
        return self


class Building(Settings):
    x_m: Span
    y_m: Span
    height_m: PositiveFloat
    surface: Literal["concrete", "glass"] = "concrete"


class Vehicles(Settings):
    car: PositiveInt
    """Only cars are connected."""
    van: NonNegativeInt = 0
    truck: NonNegativeInt = 0
    bus: NonNegativeInt = 0


class Traffic(Settings):
    vehicles: Vehicles
    """How many move on the whole extent of the road."""
    speed_mps: Span
    pedestrians: NonNegativeInt = 0
    paint: Literal["mixed", "grey"] = "mixed"
    follow_one: bool = False
    """One green car is connected, and a drive is its pass through the coverage."""
    connected_share: Share = 0.4
    min_connected: PositiveInt = 1
    """Further cars within coverage connect whenever there are fewer."""
    signal_cycle_s: float = Field(default=60.0, ge=20)
    """The lights at the crossing are red once in this time."""
    parking_turnover: Share = 0.3
    """The share of bays that hold another car, or none, in each drive."""

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.speed_mps[0] < 1 or self.speed_mps[1] > 40:
            raise ValueError("speed_mps must lie between 1 and 40")
        return self


class Timing(Settings):
    period_s: float = Field(default=0.092, ge=0.01, le=0.25)
    jitter_s: NonNegativeFloat = 0.006
    skipped_share: Share = 0.09
    scene_sync_s: NonNegativeFloat = 0.01
    """How far the instant that camera, LiDAR and radar capture strays from the radio's."""


class Radio(Settings):
    array: Pose
    carrier_hz: PositiveFloat = 60e9
    num_paths: PositiveInt = 25


class Csi(Settings):
    columns: PositiveInt = 4
    rows: PositiveInt = 4
    bandwidth_hz: PositiveFloat = 50e6
    num_subcarriers: PositiveInt = 512
    subcarrier_step: PositiveInt = 64
    snr_db_at_20_m: float | None = None
    """Of one antenna and subcarrier, in the clear. The noise is the same for every link."""
    common_phase: bool = False
    clock_offset_ns: NonNegativeFloat = 0.0
    antenna_gain_db: NonNegativeFloat = 0.0
    antenna_phase_deg: NonNegativeFloat = 0.0


class Sweep(Settings):
    columns: PositiveInt = 16
    spacing_wavelengths: PositiveFloat = 0.42
    num_beams: int = Field(default=64, ge=3)
    snr_db_at_20_m: float = 12.0
    """Of the best beam, in the clear."""
    floor_db: float = -12.0
    noise_db: NonNegativeFloat = 0.13
    fading_db: NonNegativeFloat = 1.2
    """Of the whole sweep, from frame to frame."""
    flutter_db: NonNegativeFloat = 0.45
    """Of the signal from one beam to the next, which are measured in turn."""
    beam_ripple_db: NonNegativeFloat = 0.15
    antenna_gain_db: NonNegativeFloat = 1.5
    antenna_phase_deg: NonNegativeFloat = 30.0


class Gnss(Settings):
    drift_rms_m: NonNegativeFloat = 2.0
    """Horizontal, before latency and jumps add to it."""
    drift_time_s: PositiveFloat = 20.0
    latency_s: tuple[NonNegativeFloat, NonNegativeFloat] = (0.05, 0.25)
    jump_share: Annotated[float, Field(ge=0, lt=1)] = 0.04
    jump_rms_m: NonNegativeFloat = 6.0
    outage_share: Annotated[float, Field(ge=0, lt=1)] = 0.03


class Camera(Pinhole):
    day_noise: NonNegativeFloat = 2.0
    night_noise: NonNegativeFloat = 5.5
    """In grey levels."""
    shake_px: NonNegativeFloat = 0.2


class Boxes(Settings):
    miss_share: Share = 0.03
    """Of large vehicles in plain daylight view. Size, occlusion and night add to it."""
    false_alarms: NonNegativeFloat = 0.3
    """A frame, by day; twice as many by night."""
    edge_noise_share: NonNegativeFloat = 0.03


class Lidar(Pose):
    lines: PositiveInt = 32
    columns: PositiveInt = 1024
    vertical_field_deg: float = Field(default=45.0, gt=0, lt=180)
    range_noise_m: NonNegativeFloat = 0.025
    dropout_share: Share = 0.03
    half_return_range_m: PositiveFloat = 42.0
    """Where half of the rays come back from a wall of 10% reflectivity."""


class Radar(Fmcw):
    shape: tuple[PositiveInt, PositiveInt, PositiveInt] = (4, 256, 250)
    """Antennas, samples and chirps."""
    snr_db_at_20_m: float = -13.0
    """Of one sample, from one square metre."""
    leakage_db: float = 30.0
    """Above the noise of one sample."""
    phase_noise_deg: NonNegativeFloat = 1.0


class Simulation(Settings):
    site_seed: NonNegativeInt
    """Draws what stays from run to run: the scenery and the hardware's errors."""
    origin_deg: tuple[
        Annotated[float, Field(gt=-90, lt=90)], Annotated[float, Field(ge=-180, le=180)]
    ]
    drives: PositiveInt
    frames: int = Field(ge=2)
    """The most that a drive has."""
    night_share: Share = 0.0
    road: Road
    buildings: tuple[Building, ...] = ()
    trees_m: Points = ()
    lamps_m: Points = ()
    traffic: Traffic
    timing: Timing = Timing()
    radio: Radio
    csi: Csi = Csi()
    sweep: Sweep = Sweep()
    gnss: Gnss = Gnss()
    camera: Camera
    boxes: Boxes = Boxes()
    lidar: Lidar
    radar: Radar

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        road = self.road
        room = len(road.lanes) * int(road.length_m / ROAD_A_VEHICLE_M)
        if (wanted := sum(dict(self.traffic.vehicles).values())) > room:
            raise ValueError(f"traffic.vehicles: the road has room for {room}, not {wanted}")
        middle_m = (sum(road.coverage_x_m) / 2, road.lanes[0].y_m, 0)
        if self.radio.array.to_sensor(np.array(middle_m))[0] <= 0:
            raise ValueError("radio.array.rotation_deg: the array faces away from the coverage")
        poses = {"radio.array": self.radio.array, "camera": self.camera}
        for name, pose in (poses | {"lidar": self.lidar, "radar": self.radar}).items():
            x_m, y_m, z_m = pose.position_m
            if z_m <= 0 or any(
                b.x_m[0] <= x_m <= b.x_m[1] and b.y_m[0] <= y_m <= b.y_m[1] and z_m <= b.height_m
                for b in self.buildings
            ):
                raise ValueError(f"{name}.position_m is underground or inside a building")
        return self


def load_settings(
    preset: str, file: str | PathLike[str] | None = None, **overrides: Any
) -> Simulation:
    """The street, then the preset, then the user's file, then the `overrides` that are not None."""
    if preset not in PRESETS:
        raise BeamsightError(f"preset {preset}: expected {' or '.join(PRESETS)}")
    values: dict[str, Any] = {}
    for path in (PRESET_FOLDER / "street.yaml", PRESET_FOLDER / f"{preset}.yaml", file):
        if path is not None:
            values = _merged(values, _read(Path(path)))
    Simulation.checked(values, str(file or preset))
    chosen = {name: value for name, value in overrides.items() if value is not None}
    return Simulation.checked(_merged(values, chosen), "")


def _read(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise BeamsightError(f"{path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise BeamsightError(f"{path}: not YAML: {one_line(error)}") from error
    if not isinstance(values, dict):
        raise BeamsightError(f"{path}: expected settings by name, such as 'night_share: 0.5'")
    return values


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key; a list replaces the one before it."""
    return base | {
        name: _merged(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in changes.items()
    }
