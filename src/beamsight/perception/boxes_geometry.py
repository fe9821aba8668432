"""Where a vehicle must stand to fill a box in the picture.

Each edge of a box spans a plane through the camera, with outward normal n, that the vehicle
touches. For a convex body of given heading that is linear in its position p and its size s:

    n . p + support(n) . s = 0

(Mousavian et al., "3D bounding box estimation using deep learning and geometry", CVPR 2017.)
Four edges and a Gaussian prior on s give p by generalised least squares. Each kind of road user
and each heading is one hypothesis, and the answer is their mixture, weighted by the evidence.

Edges come in the order left, right, top, bottom. Axes are east, north and up from below the camera.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.perception.detections import CAR_SIZE_M

_compiled = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})

KINDS = np.array(
    [
        # Length, width and height in metres, then as shares their spread and the roof's length.
        [*CAR_SIZE_M, 0.05, 0.4],  # car
        [5.2, 2.0, 2.2, 0.10, 0.8],  # van
        [9.5, 2.5, 3.3, 0.15, 1.0],  # truck or bus
        [0.9, 0.6, 1.7, 0.25, 0.5],  # pedestrian or cyclist
    ]
)
CAR, VAN, TRUCK, PERSON = range(len(KINDS))
_HYPOTHESES = np.array(
    [
        # Kind, heading in eighths of a turn from the flow, and the ground's error over the depth.
        *([CAR, eighths, 0.002] for eighths in range(4)),
        [CAR, 0, 0.2],  # Off the plane of the road, so that only its size gives the range.
        [VAN, 0, 0.002],
        [TRUCK, 0, 0.002],
        [TRUCK, 2, 0.002],
        [PERSON, 0, 0.002],
    ]
)
_PRIORS = np.array([0.8, 0.8, 0.8, 0.8, 0.005, 0.08, 0.06, 0.06, 0.06])
_NUM_CAR_HYPOTHESES = 4
_SCALE_SPREAD = 0.04
"""Of all three sizes together."""
_HEADING_SPREAD_RAD = (0.05, 0.25)
"""About a hypothesis, where the flow is certain and where it is unknown."""
_SHAPE_ERROR_M = 0.03
_SIZE_ERROR = 0.07
"""A share of the size, where the kind is certain."""
BLUR = 0.015
"""A box's edges err as if it were this much larger, in widths of the picture."""
_HIDDEN_SHARE = (0.15, 0.25)
"""Mean and spread of what lies beyond an edge that is cut off, over the vehicle's extent."""
_DEGREES_OF_FREEDOM = 6
"""Of Student's t, which stands for the Gaussian in the evidence, since detectors blunder."""
_NEAREST_M = 0.5


class Optics(NamedTuple):
    """As the fields of `BoxesDetector`."""

    height_m: float
    yaw_rad: float
    pitch_rad: float
    roll_rad: float
    focal: float
    aspect: float
    distortion: float
    edge_noise: float


class Placed(NamedTuple):
    position_m: Float[np.ndarray, "box 2"]
    covariance_m2: Float[np.ndarray, "box 2 2"]
    size_m: Float[np.ndarray, "box 3"]
    size_error_m: Float[np.ndarray, "box 3"]
    car_misfit: Float[np.ndarray, "box 4"]
    """The edges' whitened residuals if the box is a car's. They have two degrees of freedom."""
    car_log_spread: Float[np.ndarray, " box"]
    """The logarithm of the Gaussian's normaliser for those residuals, in units of the picture."""


@_compiled
def place_boxes(
    boxes: Float[np.ndarray, "box 4"],
    hidden: Float[np.ndarray, "box 4"],
    flow: Float[np.ndarray, "box 2"],
    optics: Optics,
    car_scale: tuple[float, float, float],
    cars_only: bool,
) -> tuple[np.ndarray, ...]:
    """The fields of `Placed`. `flow` and `car_scale` are as in `BoxesDetector`."""
    height_m, yaw_rad, pitch_rad, roll_rad, focal, aspect, distortion, edge_noise = optics
    position_m, covariance_m2 = np.zeros((len(boxes), 2)), np.zeros((len(boxes), 2, 2))
    size_m, size_error_m = np.zeros((len(boxes), 3)), np.zeros((len(boxes), 3))
    car_misfit = np.zeros((len(boxes), 4))
    car_log_spread, log_spread = np.zeros(len(boxes)), np.empty(len(_HYPOTHESES))
    kinds = KINDS.copy()
    for side in range(3):
        kinds[CAR, side] *= car_scale[side]
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    ahead, left, up = np.array([cos, sin, 0]), np.array([-sin, cos, 0]), np.array([0.0, 0, 1])
    cos, sin = np.cos(pitch_rad), np.sin(pitch_rad)
    ahead, up = cos * ahead - sin * up, cos * up + sin * ahead
    cos, sin = np.cos(roll_rad), np.sin(roll_rad)
    left, up = cos * left + sin * up, cos * up - sin * left

    num_tried = _NUM_CAR_HYPOTHESES if cars_only else len(_HYPOTHESES)
    normal, span, noise = np.empty((4, 3)), np.zeros(2), np.empty(4)
    slopes, system, root = np.empty((4, 6)), np.empty((4, 7)), np.empty((4, 4))
    answers, misfits = np.empty((num_tried, 8)), np.empty((num_tried, 4))
    log_weight, mean = np.empty(num_tried), np.empty(11)
    for box in range(len(boxes)):
        span[:] = 0
        for edge in range(4):
            axis, sign = edge // 2, 2 * (edge % 2) - 1
            across = boxes[box, 0] - 0.5 + (1 - axis) * sign * boxes[box, 2] / 2
            down = (boxes[box, 1] - 0.5 + axis * sign * boxes[box, 3] / 2) / aspect
            stretch = (1 + distortion * (across**2 + down**2)) / focal
            tangent = (down if axis else across) * stretch
            for k in range(3):
                normal[edge, k] = -sign * (tangent * ahead[k] + (up[k] if axis else left[k]))
            span[axis] += sign * tangent
            extent = boxes[box, 3] / aspect if axis else boxes[box, 2]
            noise[edge] = edge_noise * (extent + BLUR) * stretch

        certainty = np.hypot(flow[box, 0], flow[box, 1])
        flow_rad = yaw_rad + np.arctan2(flow[box, 1], flow[box, 0]) / 2
        spread_rad = certainty * _HEADING_SPREAD_RAD[0] + (1 - certainty) * _HEADING_SPREAD_RAD[1]
        for tried in range(num_tried):
            kind, eighths = int(_HYPOTHESES[tried, 0]), _HYPOTHESES[tried, 1]
            depth_m = _linearise(
                normal, span, hidden[box], kinds[kind], flow_rad + eighths * np.pi / 4, spread_rad,
                _HYPOTHESES[tried, 2], height_m, noise, slopes, system, root,
            )  # fmt: skip
            spread, scale = _solve(system, root, kinds[kind], answers[tried], misfits[tried])
            # The edges are in metres at this depth, and the prior is flat in log range.
            log_spread[tried] = np.log(spread * focal**3 * (aspect / depth_m) ** 2)
            prior = _PRIORS[tried] * ((1 - certainty) / 4 + certainty * (eighths == 0))
            tail = scale ** (_DEGREES_OF_FREEDOM // 2 + 1)
            log_weight[tried] = np.log(prior / tail) - log_spread[tried]

        car = log_weight[:_NUM_CAR_HYPOTHESES].argmax()
        car_misfit[box], car_log_spread[box] = misfits[car], log_spread[car]
        _mix(log_weight, answers, mean)
        position_m[box] = mean[:2]
        for side in range(3):
            size_m[box, side] = mean[5 + side]
            size_error_m[box, side] = np.sqrt(mean[8 + side] + (_SIZE_ERROR * mean[5 + side]) ** 2)
        covariance_m2[box, 0, 0], covariance_m2[box, 1, 1] = mean[2], mean[4]
        covariance_m2[box, 0, 1] = covariance_m2[box, 1, 0] = mean[3]
    return position_m, covariance_m2, size_m, size_error_m, car_misfit, car_log_spread


@_compiled
def _linearise(
    normal: np.ndarray,
    span: np.ndarray,
    hidden: np.ndarray,
    kind: np.ndarray,
    heading_rad: float,
    spread_rad: float,
    ground_error: float,
    height_m: float,
    noise: np.ndarray,
    slopes: np.ndarray,
    system: np.ndarray,
    covariance: np.ndarray,
) -> float:
    """Write N p = d for one hypothesis, and return a rough depth.

    The columns of `system` become N, d, and the covariance of d's error with the three sizes.
    """
    cos, sin = np.cos(heading_rad), np.sin(heading_rad)
    spread, roof = kind[3], kind[4]
    for edge in range(4):
        along = normal[edge, 0] * cos + normal[edge, 1] * sin
        across = normal[edge, 1] * cos - normal[edge, 0] * sin
        support_m = -np.inf
        # The body is the convex hull of four rectangles: wheels, bumpers, waist and roof.
        for length, width, height in (
            (0.63, 0.98, 0.0), (1.0, 0.92, 0.22), (0.95, 0.96, 0.6), (roof, 0.5 + roof / 2, 1.0)
        ):  # fmt: skip
            half_length_m, half_width_m = length * kind[0] / 2, width * kind[1] / 2
            parts_m = (
                half_length_m * abs(along),
                half_width_m * abs(across),
                height * kind[2] * normal[edge, 2],
            )
            reach_m = parts_m[0] + parts_m[1] + parts_m[2]
            if reach_m > support_m:
                support_m = reach_m
                for side in range(3):
                    slopes[edge, side] = spread * parts_m[side]
                turned_m = half_length_m * np.sign(along) * across
                slopes[edge, 4] = spread_rad * (turned_m - half_width_m * np.sign(across) * along)
        slopes[edge, 3], system[edge, 3] = _SCALE_SPREAD * support_m, support_m

    # Opposite edges give extent = span * depth. A pair that is cut off counts for little.
    extent_sum_m = span_sum = 0.0
    for axis in range(2):
        weight = 1.05 - max(hidden[2 * axis], hidden[2 * axis + 1])
        extent_sum_m += weight * (system[2 * axis, 3] + system[2 * axis + 1, 3])
        span_sum += weight * span[axis]
    depth_m = max(extent_sum_m / span_sum, _NEAREST_M)

    for edge in range(4):
        lost_m = hidden[edge] * (system[edge, 3] + system[edge ^ 1, 3])
        slopes[edge, 5] = normal[edge, 2] * ground_error * depth_m
        system[edge, 0], system[edge, 1] = normal[edge, 0], normal[edge, 1]
        system[edge, 2] = normal[edge, 2] * height_m - system[edge, 3] + _HIDDEN_SHARE[0] * lost_m
        for side in range(3):
            system[edge, 4 + side] = spread * slopes[edge, side] + _SCALE_SPREAD * slopes[edge, 3]
        for other in range(edge + 1):
            covariance[edge, other] = 0
            for cause in range(6):
                covariance[edge, other] += slopes[edge, cause] * slopes[other, cause]
        covariance[edge, edge] += (noise[edge] * depth_m) ** 2 + (_HIDDEN_SHARE[1] * lost_m) ** 2
        covariance[edge, edge] += _SHAPE_ERROR_M**2
    return depth_m


@_compiled
def _solve(
    system: np.ndarray, root: np.ndarray, kind: np.ndarray, answer: np.ndarray, misfit: np.ndarray
) -> tuple[float, float]:
    """p = (N' S^-1 N)^-1 N' S^-1 d, by way of S's Cholesky factor.

    `answer` becomes p, the three entries of its covariance, and the size. Returns the two factors
    of the evidence: sqrt(|S| |N' S^-1 N|), and 1 + chi^2 / (degrees of freedom).
    """
    determinant = 1.0
    for row in range(4):
        for column in range(row + 1):
            rest = root[row, column]
            for k in range(column):
                rest -= root[row, k] * root[column, k]
            root[row, column] = np.sqrt(rest) if row == column else rest / root[column, column]
        determinant *= root[row, row]
        inverse = 1 / root[row, row]
        for column in range(7):
            for k in range(row):
                system[row, column] -= root[row, k] * system[k, column]
            system[row, column] *= inverse
    xx = xy = yy = xd = yd = 0.0
    for row in range(4):
        x, y, d = system[row, 0], system[row, 1], system[row, 2]
        xx, xy, yy, xd, yd = xx + x * x, xy + x * y, yy + y * y, xd + x * d, yd + y * d
    information = xx * yy - xy**2
    answer[0], answer[1] = (yy * xd - xy * yd) / information, (xx * yd - xy * xd) / information
    chi_square = 0.0
    for row in range(4):
        misfit[row] = system[row, 2] - system[row, 0] * answer[0] - system[row, 1] * answer[1]
        chi_square += misfit[row] ** 2
    for side in range(3):
        growth = 0.0
        for row in range(4):
            growth += system[row, 4 + side] * misfit[row]
        answer[5 + side] = kind[side] * (1 + min(max(growth, -0.5), 0.5))
    scale = (_DEGREES_OF_FREEDOM + chi_square) / _DEGREES_OF_FREEDOM
    widened = scale / information
    answer[2], answer[3], answer[4] = yy * widened, -xy * widened, xx * widened
    return determinant * np.sqrt(information), scale


@_compiled
def _mix(log_weight: np.ndarray, answers: np.ndarray, mean: np.ndarray) -> None:
    """Moment matching: the mean of the answers, with their scatter added to the covariance.

    The last three entries of `mean` become the variances of the sizes between the answers.
    """
    likeliest, total = log_weight.argmax(), 0.0
    mean[:] = 0
    for tried in range(len(answers)):
        weight = np.exp(log_weight[tried] - log_weight[likeliest])
        total += weight
        for k in range(8):
            mean[k] += weight * answers[tried, k]
        x, y = answers[tried, 0], answers[tried, 1]
        mean[2] += weight * x * x
        mean[3] += weight * x * y
        mean[4] += weight * y * y
        for side in range(3):
            mean[8 + side] += weight * answers[tried, 5 + side] ** 2
    mean /= total
    for side in range(3):
        mean[8 + side] -= mean[5 + side] ** 2
    mean[2] -= mean[0] ** 2
    mean[3] -= mean[0] * mean[1]
    mean[4] -= mean[1] ** 2
