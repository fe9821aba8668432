"""When a passing body cuts the ray, against the geometry worked out by hand."""

import numpy as np
import pytest
from camera_scenes import CAR_M, TRUCK_M
from link_scenes import STEP_S, tracks_at

from beamsight.tracking.association import BELIEF
from beamsight.tracking.blockage import FRAMES, ray_cuts
from beamsight.tracking.link_tracks import as_records

ROAD_UP_M, ANTENNA_UP_M = -5.0, -3.4
TIMES_S = np.array(FRAMES) * STEP_S


def cuts(link, other, size_m, turn_rad=0.0, own_track=0):
    """`link` and `other` are positions and velocities, in a street that is then turned."""
    link, other = (
        (np.array(state, float).view(complex) * np.exp(1j * turn_rad)).view(float)
        for state in (link, other)
    )
    belief = np.zeros(1, BELIEF)
    belief["mean"], belief["covariance_m2"], belief["track"] = link, 0.01 * np.eye(2), own_track
    tracks, spans = as_records([tracks_at(other, size_m)]), np.array([[0, 1]])
    cut, clearance_m = ray_cuts(belief, tracks, spans, STEP_S, ROAD_UP_M, ANTENNA_UP_M)
    return cut[0], clearance_m[0]


@pytest.mark.parametrize("turn_rad", [0.0, 2.0, -2.8])
@pytest.mark.parametrize("arrival_s", [0.05, 0.25, 0.5])
def test_a_truck_cuts_the_ray_when_its_front_reaches_it(arrival_s, turn_rad):
    """The ray is 2.3 m above the road where the truck, 3.3 m high, crosses at 10 m/s."""
    truck = (16, -TRUCK_M[0] / 2 - 10 * arrival_s, 0, 10)
    cut, clearance_m = cuts((20, 0, 0, 0), truck, TRUCK_M, turn_rad)
    np.testing.assert_array_equal(cut > 0.5, arrival_s < TIMES_S)
    assert cut[0] < 0.1 < 0.9 < cut[-1]
    np.testing.assert_allclose(clearance_m[:5], 10 * (arrival_s - TIMES_S[:5]), atol=0.01)


def test_a_link_drives_into_the_shadow_of_a_truck_that_hardly_moves():
    """The truck's rear lies due east of the array, where the link is after 0.25 s."""
    cut, _ = cuts((20, -2.5, 0, 10), (16, TRUCK_M[0] / 2, 0, 1e-3), TRUCK_M)
    np.testing.assert_array_equal(cut > 0.5, TIMES_S > 0.25)


@pytest.mark.parametrize(
    ("other", "size_m", "own_track"),
    [
        ((14, -3, 0, 10), CAR_M, 0),
        ((5, -3, 0, 10), (*TRUCK_M[:2], 2.5), 0),
        ((24, -3, 0, 10), TRUCK_M, 0),
        ((-16, -3, 0, 10), TRUCK_M, 0),
        ((18, 0, 0, 10), TRUCK_M, 1),
    ],
    ids=["a low car", "under the ray", "beyond the link", "behind the array", "its own body"],
)
def test_what_does_not_reach_the_ray_does_not_cut_it(other, size_m, own_track):
    assert cuts((20, 0, 0, 0), other, size_m, own_track=own_track)[0].max() < 0.05


def test_a_link_with_no_position_has_no_cut():
    assert not cuts([np.nan] * 4, (16, 0, 0, 10), TRUCK_M)[0].any()
