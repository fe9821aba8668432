"""Boxes in a camera's picture, as road users in metres."""

import numpy as np
from jaxtyping import Float
from pydantic import Field, PositiveFloat

from beamsight.perception.boxes_geometry import Placed, hidden_edges, place_boxes, read_map
from beamsight.perception.detections import Detections, Detector

USUAL_ASPECT = 16 / 9
_SMALLEST_BOX = 1e-4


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
    correction_m: np.ndarray = Field(default_factory=lambda: np.zeros((1, 1, 2)))
    """(row, column, 2) over the picture: east and north, for what a flat road does not explain."""

    def detect(self, measurement: Float[np.ndarray, "box 4"]) -> Detections:
        """From centre x, centre y, width and height, as shares of the picture; in their order."""
        boxes = usable_boxes(measurement)
        placed = self.place(boxes, hidden_edges(boxes))
        return Detections(
            position_m=placed.position_m,
            covariance_m2=placed.covariance_m2,
            size_m=placed.size_m,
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
        optics = (
            self.height_m, self.pitch_rad, self.roll_rad, self.focal, self.aspect, self.distortion,
            self.edge_noise,
        )  # fmt: skip
        own_m, own_m2, *rest = place_boxes(
            boxes, hidden, read_map(self.flow, boxes), optics, self.car_scale, cars_only
        )
        cos, sin = np.cos(self.yaw_rad), np.sin(self.yaw_rad)
        turn = np.array([[cos, -sin], [sin, cos]])
        position_m = own_m @ turn.T + self.position_m + read_map(self.correction_m, boxes)
        return Placed(position_m, turn @ own_m2 @ turn.T, *rest)


def usable_boxes(boxes: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, "usable 4"]:
    """The part of each box that lies in the picture, without the boxes that have none."""
    centre, half = boxes[:, :2].astype(float), boxes[:, 2:] / 2
    with np.errstate(invalid="ignore"):
        low, high = np.maximum(centre - half, 0), np.minimum(centre + half, 1)
        size = high - low
        return np.concatenate([low + size / 2, size], axis=1)[(size > _SMALLEST_BOX).all(axis=1)]
