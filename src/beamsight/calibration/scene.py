"""A detector for each scene sensor, all in one frame of reference."""

from collections.abc import Collection
from typing import Any

import numpy as np
from jaxtyping import Float

from beamsight.calibration.camera import fit_camera
from beamsight.calibration.lidar import fit_lidar
from beamsight.calibration.radar import fit_radar
from beamsight.perception.camera.detector import CameraDetector
from beamsight.perception.camera.finder import BoxFinder
from beamsight.recording.recording import Recording
from beamsight.sensors.front_end import sampled
from beamsight.tracking.street import detections


def fit_detectors(
    training: Recording,
    sensors: Collection[str],
    references_m: Float[np.ndarray, "row 2"] | None,
    finder: BoxFinder | None,
) -> dict[str, Any]:
    """Fields of `Site`. `finder` is the camera's, where that is among the sensors.

    A sensor whose pose is neither given nor found cannot share tracks with the others, and is
    left out. If that is so of all, and nothing else gives positions, one keeps a frame of its own.
    """
    fitted: dict[str, Any] = {}
    is_located: dict[str, bool] = {}
    heights_m: list[float | None] = []
    landmarks = None
    if "lidar" in sensors:
        lidar = fitted["lidar"] = fit_lidar(training, references_m)
        is_located["lidar"] = lidar.is_placed
        if lidar.is_placed:
            heights_m.append(lidar.road_up_m)

            def landmarks(row: int) -> np.ndarray | None:
                assert training.lidar is not None
                found = detections(lidar, training.lidar, row)
                return None if found is None else found.position_m

    aspect = None
    if finder and (pictures := training.camera):
        height_px, width_px = next(sampled(training, "camera", 3))[1].shape[:2]
        aspect = width_px / height_px

        def in_picture(row: int) -> np.ndarray | None:
            picture = pictures.get(row)
            found = None if picture is None else finder.find(picture)
            return None if found is None else found.boxes

        placer = fit_camera(training, in_picture, references_m, aspect=aspect, landmarks=landmarks)
        fitted["camera"] = CameraDetector(finder=finder, placer=placer)
        is_located["camera"] = placer.is_located
        heights_m.append(placer.road_up_m)
    if "boxes" in sensors and training.boxes:
        placer = fitted["boxes"] = fit_camera(
            training, training.boxes.get, references_m, aspect=aspect, landmarks=landmarks
        )
        is_located["boxes"] = placer.is_located
        heights_m.append(placer.road_up_m)
    if "radar" in sensors:
        fitted["radar"] = fit_radar(training, references_m)
        is_located["radar"] = fitted["radar"].is_placed

    if fitted and references_m is None and not any(is_located.values()):
        best = next(name for name in ("lidar", "boxes", "camera", "radar") if name in fitted)
        return {best: fitted[best], "is_located": False}
    kept = {name: detector for name, detector in fitted.items() if is_located[name]}
    return kept | {"road_up_m": next((m for m in heights_m if m is not None), None)}
