"""Where a DeepVerse scenario keeps its files, and what its trajectory says of time and identity."""

import posixpath
import re
from typing import Any, NamedTuple

import numpy as np
import yaml

from beamsight.formats.decoders import DECODERS
from beamsight.formats.matlab import decode_mat, listed
from beamsight.formats.source import Source, expecting, resolve
from beamsight.recording.problem import Problem
from beamsight.support.errors import BeamsightError

USUAL_PATHS = {"camera": "RGB_images", "lidar": "lidar", "dynamic_objects": "param/trajectory.mat"}
"""By modality, for those that scenario.yaml does not list."""


class Moment(NamedTuple):
    """One scene of the trajectory."""

    time_s: float
    objects: dict[str, tuple[float, float]]
    """x and y in metres by id."""


class Scenario:
    """The folder that holds param/ and wireless/."""

    def __init__(self, source: Source, root: str) -> None:
        self.source = source
        self.root = root
        self.paths = dict(USUAL_PATHS)
        if source.has(description := resolve(root, "param/scenario.yaml")):
            self.paths |= source.decode(description, _decode_paths)
        source.expect_sensor_folders("wireless")
        for sensor in ("camera", "lidar"):
            source.expect_sensor_folders(re.escape(resolve(root, self.paths[sensor])) + "(/[^/]+)?")

    def carrier_hz(self) -> float:
        names = [resolve(self.root, f"{folder}/params.mat") for folder in ("wireless", "param")]
        for name in filter(self.source.has, names):
            return self.source.decode(
                name, lambda content: decode_mat(content, "carrier_freq")["carrier_freq"].item()
            )
        raise BeamsightError(f"{self.source.describe(names[0])}: expected here or in param/")

    def scene_folders(self) -> dict[int, str]:
        """Every scene on disk, in order."""
        wireless = resolve(self.root, "wireless")
        folders = {
            int(match[1]): f"{wireless}/{leaf}"
            for leaf, is_folder in self.source.listing(wireless).items()
            if is_folder and (match := re.fullmatch(r"scene_(\d+)", leaf))
        }
        if not folders:
            raise BeamsightError(
                f"{self.source.describe(wireless)}: expected folders scene_0, scene_1, ... of rays"
            )
        return dict(sorted(folders.items()))

    def ray_files(self, folder: str, station: int) -> dict[int, str]:
        """A scene's ray files, by the number of the first user in each."""
        files = {
            int(match[1]): f"{folder}/{leaf}"
            for leaf in self.source.listing(folder)
            if (match := re.fullmatch(rf"BS{station}_UE_(\d+)-\d+\.mat", leaf))
        }
        return dict(sorted(files.items()))

    def station_location_m(self, folder: str, station: int) -> np.ndarray:
        """From the rays between base stations, for scenarios whose user rays lack `tx_loc`."""
        name = f"{folder}/BS{station}_BS.mat"
        if not self.source.has(name):
            raise BeamsightError(
                f"{self.source.describe(folder)}: expected the base station's location, as tx_loc "
                f"in the ray file or in BS{station}_BS.mat"
            )
        return self.source.decode(
            name, lambda content: decode_mat(content, "rx_locs")["rx_locs"][station - 1, :3]
        )

    def trajectory(self, last_scene: int) -> list[Moment] | None:
        name = resolve(self.root, self.paths["dynamic_objects"])
        if not self.source.has(name):
            return None
        moments = self.source.decode(name, _decode_trajectory)
        if last_scene >= len(moments):
            raise BeamsightError(
                f"{self.source.describe(name)}: expected scenes 0 to {last_scene}, as in "
                f"wireless/, but it has only {len(moments)}"
            )
        return moments

    def sensor_files(
        self, sensor: str, station: int, wanted: list[str], scenes: list[int]
    ) -> tuple[list[str | None], list[Problem]]:
        """For each scene, its file from one of the station's cameras or LiDARs, there or not.

        `wanted` are folders' names, or the numbers that they end in. Without any of those on disk
        the first folder is taken, and that is a problem.
        """
        top = resolve(self.root, self.paths[sensor])
        folders = sorted(leaf for leaf, is_folder in self.source.listing(top).items() if is_folder)
        on_disk = [device for device in folders if _belongs_to(station, device)]
        wanted = [device for device in wanted if _belongs_to(station, device)]
        chosen = [device for each in wanted for device in on_disk if _is_called(each, device)]
        for device in [*chosen, *on_disk]:
            parts = map(posixpath.splitext, sorted(self.source.listing(f"{top}/{device}")))
            found = {
                int(stem): (stem, suffix)
                for stem, suffix in parts
                if stem.isdecimal() and suffix.lower() in DECODERS[sensor]
            }
            if found:
                usual_suffix = next(iter(found.values()))[1]
                leaves = ("".join(found.get(scene, (str(scene), usual_suffix))) for scene in scenes)
                instead = f"{device} is read in place of {' or '.join(wanted)}"
                problem = Problem("another device than config.m's", sensor, len({*scenes}), instead)
                is_other = bool(wanted) and device not in chosen
                return [f"{top}/{device}/{leaf}" for leaf in leaves], [problem] * is_other
        return [None] * len(scenes), []


def _belongs_to(station: int, device: str) -> bool:
    return not (unit := re.match(r"unit(\d+)_", device)) or int(unit[1]) == station


def _is_called(identifier: str, device: str) -> bool:
    if identifier.isdecimal():
        return bool(re.fullmatch(rf"(.*\D)?0*{identifier}", device))
    return identifier == device


def _decode_paths(content: bytes) -> dict[str, str]:
    try:
        return {
            modality["name"].lower(): str(modality["path"])
            for modality in yaml.safe_load(content)["modalities"]
        }
    except (KeyError, TypeError) as error:
        raise ValueError("expected a list `modalities`, each with a name and a path") from error


@expecting("a cell `scene` of structs with a time and objects, each with an id, x and y")
def _decode_trajectory(content: bytes) -> list[Moment]:
    return [
        Moment(
            float(scene["time"].item()),
            {
                _name(item["id"]): (item["x"].item(), item["y"].item())
                for item in listed(scene["objects"])
            },
        )
        for scene in listed(decode_mat(content, "scene")["scene"])
    ]


def _name(identifier: Any) -> str:
    return str(np.asarray(identifier).item()).removesuffix(".0")
