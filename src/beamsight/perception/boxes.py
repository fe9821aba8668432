"""Boxes in a camera's picture, as road users in metres."""

import math

import numpy as np
from jaxtyping import Float
from pydantic import Field, PositiveFloat

from beamsight.perception.boxes_geometry import Optics, Placed, place_boxes
from beamsight.perception.boxes_picture import hidden_edges, read_map, usable_boxes
from beamsight.perception.detections import Detections, Detector

USUAL_ASPECT = 16 / 9
_CLEAR_FLOW = 0.5


class BoxesDetector(Detector):
    """A pinhole camera above a flat road. `calibration.camera.fit_camera` finds these fields."""

    is_located: bool = False
    """If not, positions are ahead and left of the camera, in metres as the cars' sizes tell."""
    position_m: tuple[float, float] = (0.0, 0.0)
    yaw_rad: float = 0.0
    """From east towards north. The three angles are those of `recording.survey.Pose`."""
    pitch_rad: float = 0.1
    roll_rad: float = 0.0
    height_m: PositiveFloat = 5.0
    """Above the road."""
    pose_error_m: float = 0.0
    """The calibration's own error along each axis. All detections share it, so no filter can
    average it out, and it is not in their covariance."""
    road_up_m: float | None = None
    """The road's height over the array, so negative; None where nothing tells it."""

    focal: PositiveFloat = 0.8
    """In widths of the picture."""
    aspect: PositiveFloat = USUAL_ASPECT
    """The picture's width over its height."""
    distortion: float = 0.0
    """What lies r widths from the picture's middle would lie at r (1 + k r^2) in a pinhole's."""
    edge_noise: PositiveFloat = 0.03
    """The standard deviation of a box's edge, over the box's size."""
    car_scale: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """This site's mean car over the usual one, in length, width and height."""

    flow: np.ndarray = Field(default_factory=lambda: np.zeros((1, 1, 2)))
    """(row, column, 2) over the picture: the mean cosine and sine of twice the traffic's heading
    from the camera's own. Twice, since a car looks the same both ways. Zero where unknown."""
    velocity_mps: np.ndarray = Field(default_factory=lambda: np.zeros((1, 1, 2)))
    """(row, column, 2) over the picture: the traffic's mean velocity, ahead and to the left."""
    lag_s: float = 0.0
    """How much older a picture is than the references of its frame. Positions are advanced by
    this time at `velocity_mps`."""
    correction_m: np.ndarray = Field(default_factory=lambda: np.zeros((1, 1, 2)))
    """(row, column, 2) over the picture: east and north, for what a flat road does not explain."""

    def detect(self, measurement: Float[np.ndarray, "box 4"]) -> Detections:
        """From centre x, centre y, width and height, as shares of the picture; in their order."""
        boxes = usable_boxes(np.ascontiguousarray(measurement, float))
        placed = self.place(boxes, hidden_edges(boxes))
        cos, sin = read_map(self.flow, boxes).T
        heading_rad = self.yaw_rad + np.arctan2(sin, cos) / 2
        return Detections(
            position_m=placed.position_m,
            covariance_m2=placed.covariance_m2,
            size_m=placed.size_m,
            size_error_m=placed.size_error_m,
            heading_rad=np.where(np.hypot(cos, sin) > _CLEAR_FLOW, heading_rad, np.nan),
            radial_speed_mps=np.full(len(boxes), np.nan),
            sensor_m=np.array(self.position_m),
        )

    def place(
        self,
        boxes: Float[np.ndarray, "box 4"],
        hidden: Float[np.ndarray, "box 4"],
        *,
        cars_only: bool = False,
    ) -> Placed:
        """As `detect`, for usable boxes of any frames, with their `hidden_edges`."""
        optics = Optics(*(getattr(self, name) for name in Optics._fields))
        position_m, *rest = place_boxes(
            boxes, hidden, read_map(self.flow, boxes), optics, self.car_scale, cars_only
        )
        position_m += read_map(self.correction_m, boxes) + self.position_m
        if self.lag_s:
            cos, sin = self.lag_s * math.cos(self.yaw_rad), self.lag_s * math.sin(self.yaw_rad)
            position_m += read_map(self.velocity_mps, boxes) @ np.array([[cos, sin], [-sin, cos]])
        return Placed(position_m, *rest)
