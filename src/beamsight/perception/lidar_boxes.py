"""A road user's box from the points that a LiDAR gets of it, which are mostly of its near sides.

This is L-shape fitting by search (Zhang et al. 2017) with priors: the sizes of a few classes of
vehicle, and the usual heading of traffic. Points are east and north of the sensor, and height
above the ground.
"""

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.perception.detections import CAR_SIZE_M

SMALL, CAR, VAN, LARGE = range(4)
"""Pedestrians and cyclists, and so on up to trucks and buses."""
USUAL_SIZE_M = ((0.5, 0.5, 1.7), CAR_SIZE_M, (4.9, 2.0, 2.2), (9.0, 2.5, 3.4))
SIZE_SPREAD_M = ((0.5, 0.2, 0.2), (0.3, 0.1, 0.3), (0.6, 0.1, 0.3), (2.5, 0.15, 0.4))
LARGEST_FOOTPRINT_M = ((1.0, 1.0), (5.4, 2.4), (6.8, 2.6), (14.0, 2.9))
LEAST_TOP_M = (0.0, 0.0, 1.9, 2.7)
WALKER_M, CYCLE_M, HEAD_M = 1.1, 2.3, 0.7
"""The largest diagonal of a pedestrian, of a cycle, and of the top of its rider."""
UPRIGHT_M, RIDER_TOP_M, HEAD_DEPTH_M = 0.9, 1.4, 0.4
RIDER_POINTS = 20
SMALL_SIZE_ERROR_M = 0.8

AXES = 30
"""Directions that are tried in a quarter turn, each as that of the length and of the width."""
MOST_POINTS = 96
FACE_DEPTH_M, FACE_WIDTH_M = 0.3, 0.45
"""A face is seen if the points this close to an edge spread this far along it."""
BONNET_M = 1.0
"""Above this, a car's points may be of its cabin, which stands back from its ends."""
ROUGHNESS_M, INDEPENDENT_POINTS = 0.12, 10
"""How far points lie off a face, and how many of them count, since no vehicle is a box."""
HEADING_CONCENTRATION, MOST_HEADING_COST = 25.0, 6.0
EDGE_ERROR_M = 0.1
UNSEEN_TOP_ERROR_M = 0.8
LINE_GAP_M = 1.5
"""The height that is taken to lie unseen above a cluster that only one scan line hits."""

BOX = np.dtype(
    [
        ("centre_m", float, 2),
        ("covariance_m2", float, (2, 2)),
        ("heading_rad", float),
        ("heading_error_rad", float),
        ("size_m", float, 3),
        ("size_error_m", float, 3),
        ("kind", int),
        ("points", int),
    ],
    align=True,
)
_VIEW = np.dtype(
    [
        ("low_m", float),
        ("high_m", float),
        ("firmness", float),
    ]
)
"""A cluster along one axis. Firmness is the chance that its nearest point is the vehicle's."""


@njit(cache=True)
def extent(
    points_m: Float[np.ndarray, "point 3"], east: float, north: float, up: float = 0.0
) -> tuple[float, float]:
    """The least and the greatest coordinate along a unit vector."""
    low_m, high_m = np.inf, -np.inf
    for i in range(len(points_m)):
        along_m = points_m[i, 0] * east + points_m[i, 1] * north + points_m[i, 2] * up
        low_m, high_m = min(low_m, along_m), max(high_m, along_m)
    return low_m, high_m


@njit(cache=True)
def _diagonal(points_m: Float[np.ndarray, "point 3"], above_m: float) -> float:
    """Of the rectangle round the points above some height."""
    west_m = south_m = np.inf
    east_m = north_m = -np.inf
    for i in range(len(points_m)):
        if points_m[i, 2] > above_m:
            west_m, east_m = min(west_m, points_m[i, 0]), max(east_m, points_m[i, 0])
            south_m, north_m = min(south_m, points_m[i, 1]), max(north_m, points_m[i, 1])
    return np.hypot(east_m - west_m, north_m - south_m)


@njit(cache=True)
def _classify(points_m: Float[np.ndarray, "point 3"], is_on_road: bool) -> int:
    bottom_m, top_m = extent(points_m, 0.0, 0.0, 1.0)
    diagonal_m = _diagonal(points_m, 0.0)
    is_upright = top_m - bottom_m > UPRIGHT_M and top_m < USUAL_SIZE_M[VAN][2]
    # On the road, a few points are more likely a glimpse of a vehicle than a whole pedestrian.
    if diagonal_m < WALKER_M and (is_upright or not is_on_road):
        return SMALL
    has_head = top_m > RIDER_TOP_M and _diagonal(points_m, top_m - HEAD_DEPTH_M) < HEAD_M
    if diagonal_m < CYCLE_M and is_upright and has_head and len(points_m) >= RIDER_POINTS:
        return SMALL
    for kind in (CAR, VAN):
        length_m, width_m = LARGEST_FOOTPRINT_M[kind]
        if top_m < LEAST_TOP_M[kind + 1] and diagonal_m < length_m + width_m:
            return kind
    return LARGE


@njit(cache=True)
def _look(
    points_m: Float[np.ndarray, "point 3"], cos: float, sin: float, kind: int, views: np.ndarray
) -> float:
    """Fill in the views along (cos, sin) and across it. Returns -log likelihood of the faces."""
    low_a, high_a = extent(points_m, cos, sin, 0.0)
    low_b, high_b = extent(points_m, -sin, cos, 0.0)
    near_a = low_a if low_a > 0 else high_a if high_a < 0 else np.inf
    near_b = low_b if low_b > 0 else high_b if high_b < 0 else np.inf
    from_a = from_b = lowest_a = lowest_b = np.inf
    to_a = to_b = -np.inf
    misfit_m2 = 0.0
    for i in range(len(points_m)):
        a_m = points_m[i, 0] * cos + points_m[i, 1] * sin
        b_m = points_m[i, 1] * cos - points_m[i, 0] * sin
        depth_a, depth_b = abs(a_m - near_a), abs(b_m - near_b)
        misfit_m2 += min(depth_a, depth_b, FACE_DEPTH_M) ** 2
        if depth_a < FACE_DEPTH_M:
            from_a, to_a, lowest_a = min(from_a, b_m), max(to_a, b_m), min(lowest_a, points_m[i, 2])
        if depth_b < FACE_DEPTH_M:
            from_b, to_b, lowest_b = min(from_b, a_m), max(to_b, a_m), min(lowest_b, points_m[i, 2])
    is_dot = max(high_a - low_a, high_b - low_b) < FACE_WIDTH_M
    for axis, (low_m, high_m, face_m, lowest_m) in enumerate(
        ((low_a, high_a, to_a - from_a, lowest_a), (low_b, high_b, to_b - from_b, lowest_b))
    ):
        view = views[axis]
        view["low_m"], view["high_m"] = low_m, high_m
        if is_dot:  # It lies on the face that is turned more towards the sensor.
            view["firmness"] = low_m**2 / (low_a**2 + low_b**2 + 1e-9)
        else:
            view["firmness"] = 1.0 if face_m >= FACE_WIDTH_M else 0.0
        if kind == CAR and lowest_m > BONNET_M:
            view["firmness"] *= 0.6
    return misfit_m2 / (2 * ROUGHNESS_M**2) * min(INDEPENDENT_POINTS / len(points_m), 1.0)


@njit(cache=True)
def _complete(view: np.void, kind: int, side: int) -> tuple[float, float, float, float, float]:
    """The middle and its variance, the size and its error, and -log likelihood, along one axis.

    The slack g is the usual size less what is seen. With the firmness f all of it lies beyond
    the points; otherwise it may be shared in any way. So the middle is f g / 2 beyond the points',
    with the variance g^2 (f (1 - f) / 4 + (1 - f) / 12).
    """
    usual_m, spread_m = USUAL_SIZE_M[kind][side], SIZE_SPREAD_M[kind][side]
    seen_m, firmness = view["high_m"] - view["low_m"], view["firmness"]
    middle_m = (view["high_m"] + view["low_m"]) / 2
    slack_m = max(usual_m - seen_m, 0.0)
    size_error_m = (
        min(EDGE_ERROR_M + slack_m / 2, spread_m) if slack_m else EDGE_ERROR_M + spread_m / 2
    )
    variance_m2 = EDGE_ERROR_M**2 + size_error_m**2 / 4
    variance_m2 += slack_m**2 * (1 - firmness) * (firmness / 4 + 1 / 12)
    cost = (max(seen_m - usual_m, 0.0) / (spread_m + EDGE_ERROR_M)) ** 2 / 2
    if side == 1:  # A face of a vehicle's width is more likely its end than a part of its side.
        cost += 1.5 * slack_m / usual_m
    middle_m += np.sign(middle_m) * firmness * slack_m / 2
    return middle_m, variance_m2, seen_m + slack_m, size_error_m + slack_m, cost


@njit(cache=True)
def _measure_height(points_m: Float[np.ndarray, "point 3"], box: np.void) -> None:
    """The top lies between the highest point and where the next scan line would have hit."""
    top_m = extent(points_m, 0.0, 0.0, 1.0)[1]
    is_hit = np.zeros(int(top_m / EDGE_ERROR_M) + 1, np.bool_)
    for i in range(len(points_m)):
        is_hit[int(points_m[i, 2] / EDGE_ERROR_M)] = True
    gap_m = run_m = 0.0
    for slice_is_hit in is_hit[is_hit.argmax() :]:
        run_m = 0.0 if slice_is_hit else run_m + EDGE_ERROR_M
        gap_m = max(gap_m, run_m)
    usual_m, spread_m = USUAL_SIZE_M[box["kind"]][2], SIZE_SPREAD_M[box["kind"]][2]
    if top_m < usual_m - spread_m:  # Glass and dark roofs often return nothing.
        box["size_m"][2], box["size_error_m"][2] = usual_m, UNSEEN_TOP_ERROR_M
    else:
        gap_m = gap_m if is_hit.sum() > 2 else LINE_GAP_M
        box["size_m"][2] = min(max(usual_m, top_m), top_m + gap_m)
        box["size_error_m"][2] = EDGE_ERROR_M + gap_m / 3


@njit(cache=True)
def fit_box(
    points_m: Float[np.ndarray, "point 3"],
    flow: Float[np.ndarray, " 2"],
    is_on_road: bool,
    box: np.void,
) -> None:
    """Fill in a `BOX`: the posterior mean and covariance of the middle, over all headings.

    `flow` is the mean of (cos 2h, sin 2h) over the headings h of the traffic at this place.
    """
    box["kind"] = kind = _classify(points_m, is_on_road)
    box["points"] = len(points_m)
    _measure_height(points_m, box)
    kept = min(len(points_m), MOST_POINTS)
    some_m = np.empty((kept, 3))
    for i in range(kept):
        for j in range(3):
            some_m[i, j] = points_m[i * len(points_m) // kept, j]
    agreement = 0.0 if kind == SMALL else np.hypot(flow[0], flow[1])
    first_rad = np.arctan2(flow[1], flow[0]) / 2
    views, least_cost = np.empty(2, _VIEW), np.inf
    total = east_m = north_m = xx_m2 = xy_m2 = yy_m2 = 0.0
    doubled = 0j
    for step in range(AXES):
        turn_rad = step * np.pi / 2 / AXES
        cos, sin = np.cos(first_rad + turn_rad), np.sin(first_rad + turn_rad)
        misfit = _look(some_m, cos, sin, kind, views)
        for side in range(2):  # Which of the vehicle's sizes lies along (cos, sin).
            a_m, aa_m2, size_a_m, error_a_m, cost_a = _complete(views[0], kind, side)
            b_m, bb_m2, size_b_m, error_b_m, cost_b = _complete(views[1], kind, 1 - side)
            # A von Mises prior with heavy tails, for the vehicle that turns or crosses.
            against = HEADING_CONCENTRATION * (1 - (1 - 2 * side) * np.cos(2 * turn_rad))
            cost = misfit + cost_a + cost_b + agreement**2 * min(against, MOST_HEADING_COST)
            fading, weight = (
                np.exp(min(cost - least_cost, 0.0)),
                np.exp(min(least_cost - cost, 0.0)),
            )
            if cost < least_cost:
                least_cost, box["heading_rad"] = cost, first_rad + turn_rad + side * np.pi / 2
                box["size_m"][side], box["size_error_m"][side] = size_a_m, error_a_m
                box["size_m"][1 - side], box["size_error_m"][1 - side] = size_b_m, error_b_m
            x_m, y_m = a_m * cos - b_m * sin, a_m * sin + b_m * cos
            total = fading * total + weight
            doubled = fading * doubled + weight * (1 - 2 * side) * (cos + 1j * sin) ** 2
            east_m, north_m = fading * east_m + weight * x_m, fading * north_m + weight * y_m
            xx_m2 = fading * xx_m2 + weight * (x_m**2 + aa_m2 * cos**2 + bb_m2 * sin**2)
            xy_m2 = fading * xy_m2 + weight * (x_m * y_m + (aa_m2 - bb_m2) * cos * sin)
            yy_m2 = fading * yy_m2 + weight * (y_m**2 + aa_m2 * sin**2 + bb_m2 * cos**2)
    # The circular standard deviation. Pedestrians walk in any direction.
    spread_rad = np.sqrt(max(-np.log(abs(doubled) / total + 1e-9) / 2, 0.0))
    box["heading_error_rad"] = np.inf if kind == SMALL else spread_rad
    if kind == SMALL:  # It may yet be a glimpse of a vehicle, and must not shrink that one's track.
        for side in range(3):
            box["size_error_m"][side] = max(box["size_error_m"][side], SMALL_SIZE_ERROR_M)
    east_m, north_m = east_m / total, north_m / total
    box["centre_m"][0], box["centre_m"][1] = east_m, north_m
    covariance_m2 = box["covariance_m2"]
    covariance_m2[0, 0], covariance_m2[1, 1] = xx_m2 / total - east_m**2, yy_m2 / total - north_m**2
    covariance_m2[0, 1] = covariance_m2[1, 0] = xy_m2 / total - east_m * north_m
