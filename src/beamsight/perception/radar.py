"""A radar's moving road users, from its raw cube or from its own list of detections."""

import numpy as np
from jaxtyping import Float
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from beamsight.perception import radar_clusters, radar_cube
from beamsight.perception.detections import Detections, Detector
from beamsight.perception.radar_clusters import Points
from beamsight.support.errors import BeamsightError

LEAST_COHERENCE = 0.75
"""An echo that one plane wave explains less well is a mixture, or has come by several paths."""
WIDEST_SINE = 0.93
"""Beyond 68 degrees, a small phase error puts an echo on the other side."""
STILL_MPS = 0.4
"""What is slower cannot be told from scenery and leaves."""
MOST_LISTED = 4096
LISTED_BEARING_RAD = np.radians(1.0)
"""The standard deviation that is assumed of a listed detection's bearing."""


class RadarDetector(Detector):
    """It finds only what moves along the line of sight, and measures no size."""

    rotation: np.ndarray
    """(3, 3) whose columns are the sensor's axes. It is a reflection if its y runs to the right."""
    position_m: np.ndarray
    """(3,) east, north and up from the array."""
    echo_up_m: float
    """Where echoes are taken to come from, above the array."""
    is_placed: bool = True
    """If not, neither the site nor the traffic gave a pose, and the axes are the sensor's own."""
    pose_error_m: NonNegativeFloat = 0.0
    """Along each axis, the standard deviation that a pose from traffic adds."""

    cube_shape: tuple[int, int, int] | None = None
    """None for a radar that gives lists."""
    num_transmitters: PositiveInt = 1
    """That chirp in turn."""
    max_range_m: PositiveFloat = 1.0
    max_speed_mps: float = 1.0
    """Negative if the cube's Doppler axis runs the other way."""
    knows_speed: bool = True
    """If not, `max_speed_mps` is a guess, and no radial speed is given."""

    def detect(self, measurement: np.ndarray) -> Detections | None:
        """From a cube (antenna, sample, chirp), or a list (detection, 3) of x, y and speed."""
        if measurement.ndim == 2:
            points = self._listed_points(np.asarray(measurement, float))
            return None if points is None else self._objects(points, True)
        if measurement.shape != self.cube_shape:
            known = "lists of detections" if self.cube_shape is None else f"{self.cube_shape}"
            raise BeamsightError(
                f"radar cubes have the shape {measurement.shape}, and it was calibrated on {known}"
            )
        echoes = radar_cube.find_echoes(np.asarray(measurement, np.complex64))
        return None if echoes is None else self.from_echoes(echoes)

    def from_echoes(self, echoes: radar_cube.Echoes) -> Detections:
        left, variance, coherence = radar_cube.directions(echoes, self.num_transmitters)
        range_m = np.maximum(echoes.range_share * self.max_range_m, 1e-3)
        # A line of antennas gives a cone of directions. The road picks one of them.
        by_ahead, by_left, by_up = self.rotation[2]
        rise = (self.echo_up_m - self.position_m[2]) / range_m - by_left * left
        across = np.sqrt(1 - left**2)
        tilt = np.arcsin(np.clip(rise / (across * np.hypot(by_ahead, by_up)), -1, 1))
        tilt = np.copysign(1, by_up) * (tilt - np.arctan2(by_ahead, abs(by_up)))
        direction = np.column_stack([across * np.cos(tilt), left, across * np.sin(tilt)])
        points = self._on_ground(
            range_m[:, None] * direction,
            variance / across**2,
            echoes.speed_share * self.max_speed_mps,
            np.sqrt(echoes.snr),
        )
        is_clean = (coherence > LEAST_COHERENCE) & (np.abs(left) < WIDEST_SINE)
        return self._objects(Points(*(part[is_clean] for part in points)), self.knows_speed)

    def _listed_points(self, listed: Float[np.ndarray, "detection 3"]) -> Points | None:
        if len(listed) > MOST_LISTED:
            raise BeamsightError(
                f"radar lists {len(listed):,} detections in a frame; the limit is {MOST_LISTED:,}"
            )
        is_valid = np.isfinite(listed).all(axis=1) & listed[:, :2].any(axis=1)
        if len(listed) and not is_valid.any():
            return None
        moving = listed[is_valid & (np.abs(listed[:, 2]) > STILL_MPS)]
        below_m = self.echo_up_m - self.position_m[2] - moving[:, :2] @ self.rotation[2, :2]
        local_m = np.column_stack([moving[:, :2], below_m / self.rotation[2, 2]])
        ones = np.ones(len(moving))
        return self._on_ground(local_m, LISTED_BEARING_RAD**2 * ones, moving[:, 2], ones)

    def _on_ground(
        self,
        local_m: Float[np.ndarray, "point 3"],
        bearing_rad2: Float[np.ndarray, " point"],
        slant_speed_mps: Float[np.ndarray, " point"],
        weight: Float[np.ndarray, " point"],
    ) -> Points:
        east_m, north_m, up_m = self.rotation @ local_m.T
        # Straight below the sensor, neither the bearing nor the speed means anything.
        range_m = np.maximum(np.hypot(east_m, north_m), 0.1 * np.abs(up_m) + 1e-3)
        speed_mps = slant_speed_mps * np.hypot(range_m, up_m) / range_m
        return Points(range_m, np.arctan2(north_m, east_m), bearing_rad2, speed_mps, weight)

    def _objects(self, points: Points, knows_speed: bool) -> Detections:
        offset_m, covariance_m2, speed_mps = radar_clusters.bodies(points, STILL_MPS)
        return Detections(
            position_m=offset_m + self.position_m[:2],
            covariance_m2=covariance_m2 + self.pose_error_m**2 * np.eye(2),
            size_m=np.full((len(speed_mps), 3), np.nan),
            radial_speed_mps=speed_mps if knows_speed else np.full(len(speed_mps), np.nan),
            sensor_m=self.position_m[:2],
        )
