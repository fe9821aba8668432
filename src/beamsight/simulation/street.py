"""The world and its sensors put together: a drive at a time, as a `Recording`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from beamsight.formats.native.writer import Part
from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.recording.frame import SCENE_SENSORS, SENSORS
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import SIMULATED_NOTE, Recording, best_beams
from beamsight.recording.survey import Fmcw, Pinhole, Pose, Survey
from beamsight.simulation.radio.links import Links, Trace, trace_links
from beamsight.simulation.radio.tracer import Tracer
from beamsight.simulation.sensors.boxes import Detector
from beamsight.simulation.sensors.camera import Backdrop, Camera
from beamsight.simulation.sensors.csi import csi_layout, measure_csi
from beamsight.simulation.sensors.gnss import measure_gnss
from beamsight.simulation.sensors.lidar import Lidar
from beamsight.simulation.sensors.radar import Radar
from beamsight.simulation.sensors.sweep import measure_sweeps
from beamsight.simulation.settings import Simulation
from beamsight.simulation.world.mesh import turned
from beamsight.simulation.world.rays import Caster
from beamsight.simulation.world.scene import Drive
from beamsight.simulation.world.scenery import build_scenery
from beamsight.simulation.world.traffic import plan_traffic

AnyPose = TypeVar("AnyPose", bound=Pose)


@dataclass(frozen=True, kw_only=True)
class SimulatedPart(Part):
    links: Links
    """The rays behind each row, with directions in east, north and up."""


class Street:
    def __init__(self, settings: Simulation, seed: int = 0, trace: Trace | None = None) -> None:
        self.settings, self.seed = settings, seed
        self.scenery = Caster(build_scenery(settings))
        self._trace = trace or Tracer(settings, self.scenery)

    def drive(self, number: int) -> Drive:
        """The world of one drive, counted from 1. It does not depend on the others."""
        tracks = plan_traffic(self.settings, self.seed, number)
        return Drive(self.settings, self.scenery, tracks, self.seed, number)

    def record(self, drive: Drive, sensors: Collection[str] = SENSORS) -> SimulatedPart:
        """Scene sensors are rendered only when a row of them is read."""
        links = trace_links(drive, self._trace if {"csi", "sweep"} & set(sensors) else None)
        tracks, rows = drive.tracks, (drive.frame, drive.actor)
        origin_deg = np.array(self.settings.origin_deg)
        columns: dict[str, Any] = {
            sensor: LazyColumn(drive.frame.astype(object), self._scene_sensor(sensor, drive))
            for sensor in SCENE_SENSORS
            if sensor in sensors
        }
        if "gnss" in sensors:
            columns["gnss_deg"] = geodetic_from_local(
                self.to_world(measure_gnss(drive)), origin_deg
            )
        if "sweep" in sensors:
            columns["power_db"] = power_db = measure_sweeps(drive, links.paths)
            columns |= {"best_beam": best_beams(power_db), "num_beams": power_db.shape[1]}
        if "csi" in sensors:
            array = self._placed(self.settings.radio.array, Pose)
            columns["csi"] = LazyColumn.from_array(measure_csi(drive, links.paths))
            columns["csi_layout"] = csi_layout(self.settings, array.rotation_deg)
        recording = Recording(
            name="the simulated street",
            frame=drive.frame + 1,
            drive=np.full(len(drive.frame), drive.number),
            vehicle=tracks.name[rows],
            time_s=tracks.time_s[drive.frame].round(6),
            origin_deg=np.tile(origin_deg, (len(drive.frame), 1)),
            position_m=self.to_world(tracks.antenna_m[rows]),
            blocked=links.blocked.astype(float),
            notes=(SIMULATED_NOTE,),
            **columns,
        )
        links = links._replace(
            paths=links.paths._replace(direction=self._turned(links.paths.direction)),
            arrival=self._turned(links.arrival),
        )
        return SimulatedPart(recording, drive.night, self._traffic(drive), links=links)

    def to_world(self, point_m: np.ndarray) -> np.ndarray:
        """From street axes to east, north and up from the RSU's array."""
        return self._turned(point_m - self.settings.radio.array.position_m)

    @property
    def site(self) -> Survey:
        settings = self.settings
        return Survey(
            array_height_m=settings.radio.array.position_m[2],
            sweep_array=self._placed(settings.radio.array, Pose),
            camera=self._placed(settings.camera, Pinhole),
            lidar=self._placed(settings.lidar, Pose),
            radar=self._placed(settings.radar, Fmcw),
        )

    def _turned(self, vector: np.ndarray) -> np.ndarray:
        return turned(vector, np.deg2rad(self.settings.road.azimuth_deg))

    def _placed(self, sensor: Pose, facts: type[AnyPose]) -> AnyPose:
        """What a surveyor could tell of a sensor, without its faults, in the world's axes."""
        roll_deg, pitch_deg, yaw_deg = sensor.rotation_deg
        pose = {
            "position_m": self.to_world(np.array(sensor.position_m)).round(6).tolist(),
            "rotation_deg": (roll_deg, pitch_deg, yaw_deg + self.settings.road.azimuth_deg),
        }
        return facts.model_validate(sensor.model_dump(include=set(facts.model_fields)) | pose)

    def _scene_sensor(self, sensor: str, drive: Drive) -> Callable[[int], np.ndarray]:
        match sensor:
            case "camera":
                return Camera(self._backdrop, drive)
            case "boxes":
                return Detector(drive)
            case "lidar":
                return partial(self._lidar.scan, drive)
        return partial(self._radar.cube, drive)

    @cached_property
    def _backdrop(self) -> Backdrop:
        return Backdrop(self.settings, self.scenery)

    @cached_property
    def _lidar(self) -> Lidar:
        return Lidar(self.settings, self.scenery)

    @cached_property
    def _radar(self) -> Radar:
        return Radar(self.settings, self.scenery)

    def _traffic(self, drive: Drive) -> pd.DataFrame:
        tracks = drive.tracks
        frame, actor = np.indices(tracks.connected.shape).reshape(2, -1)
        heading_deg = np.rad2deg(tracks.heading_rad.ravel()) + self.settings.road.azimuth_deg
        table = pd.DataFrame(
            {
                "drive": drive.number,
                "frame": frame + 1,
                "vehicle": tracks.name.ravel(),
                "kind": np.array([each.kind for each in tracks.actors])[actor],
                "heading_deg": (heading_deg + 180) % 360 - 180,
                "speed_mps": tracks.speed_mps.ravel(),
            }
        )
        table[["east_m", "north_m"]] = self.to_world(tracks.position_m[frame, actor])[:, :2]
        table[["length_m", "width_m", "height_m"]] = tracks.size_m[actor]
        return table.round(3)
