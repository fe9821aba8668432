"""The GNSS errors, the road and the connected track, as they were planted."""

from dataclasses import replace

import numpy as np
import pytest
from link_scenes import STEP_S, filtered, passes, road_with_boxes

from beamsight.calibration.by_beams import places_by_beams
from beamsight.calibration.gnss import assumed_errors, fit_errors
from beamsight.calibration.road import fit_road
from beamsight.calibration.scene import fit_detectors
from beamsight.tracking.directions import directions
from beamsight.tracking.site import GnssErrors, Site

TIMES_S = np.arange(40) * STEP_S


def reported(drives, latency_s, mean_m, bias_m, noise_m=0.3):
    """Cars pass both ways at 6 to 14 m/s, each with a bias of its own."""
    random = np.random.default_rng(0)
    velocity_mps = np.outer(np.resize([1, -1], drives) * random.uniform(6, 14, drives), (0.6, 0.8))
    paths_m = (20, 0) + (TIMES_S[:, None] - 2) * velocity_mps[:, None]
    error_m = mean_m - latency_s * velocity_mps + random.normal(0, bias_m, (drives, 2))
    return passes(paths_m, paths_m + error_m[:, None] + random.normal(0, noise_m, paths_m.shape))


@pytest.mark.parametrize(("latency_s", "mean_m"), [(0.0, (0.0, 0.0)), (0.4, (1.5, -2.0))])
def test_the_latency_mean_bias_and_noise_of_gnss_are_found(latency_s, mean_m):
    errors = fit_errors(*reported(100, latency_s, mean_m, bias_m=1.2), 5.0)
    assert errors.mean_latency_s == pytest.approx(latency_s, abs=0.04)
    assert errors.mean_m == pytest.approx(mean_m, abs=0.35)
    assert errors.bias_m == pytest.approx(1.2, rel=0.25)
    assert errors.noise_m == pytest.approx(0.3, rel=0.3)


def test_one_pass_is_not_taken_for_the_sites_mean_error():
    errors = fit_errors(*reported(1, 0.0, (3.0, 0.0), bias_m=0.0), 5.0)
    assert np.hypot(*errors.mean_m) < 1.6 < errors.bias_m


def test_gnss_that_nothing_checks_keeps_its_stated_error():
    errors = assumed_errors(reported(10, 0.0, (0, 0), 1.0, noise_m=0.8)[0], 7.0, is_checked=False)
    assert (errors.bias_m, errors.stated95_m) == (0, 7)
    assert errors.noise_m == pytest.approx(0.8, rel=0.3)


def bend(drive, along_m):
    """Anticlockwise round (40, 0), at a radius of 25 m."""
    angle_rad = 2.3 + along_m / 25
    return (40, 0) + 25 * np.column_stack([np.cos(angle_rad), np.sin(angle_rad)])


def crossing(drive, along_m):
    """Northwards or eastwards through (30, 0)."""
    return np.array([30, 0]) + np.outer(along_m - 20, (0, 1) if drive % 2 else (1, 0))


def road_of(shape):
    random = np.random.default_rng(0)
    paths_m = [shape(drive, random.uniform(9, 11) * TIMES_S) for drive in range(16)]
    return fit_road(*passes(paths_m + random.normal(0, 0.15, (16, 1, 2))))


def test_a_bent_road_is_found_with_its_headings_and_its_entry():
    road = road_of(bend)
    outward = (road.mean[:, :2] - (40, 0)) @ [1, 1j]
    np.testing.assert_allclose(np.abs(outward), 25, atol=0.5)
    np.testing.assert_allclose(np.angle(road.mean[:, 2:] @ [1, 1j] / outward), np.pi / 2, atol=0.1)
    assert road.traffic_share.sum() == pytest.approx(1)
    entry_m = np.average(road.mean[:, :2], axis=0, weights=road.entry_share)
    np.testing.assert_allclose(entry_m, bend(0, np.zeros(1))[0], atol=0.5)


def test_roads_that_cross_are_not_averaged_into_a_diagonal():
    road = road_of(crossing)
    middle_mps = road.mean[np.linalg.norm(road.mean[:, :2] - (30, 0), axis=1) < 3, 2:]
    assert set(middle_mps.argmax(axis=1)) == {0, 1}
    np.testing.assert_allclose(np.sort(middle_mps), [[0, 10]] * len(middle_mps), atol=1)


@pytest.mark.parametrize(("shape", "drive"), [(bend, 0), (crossing, 0), (crossing, 1)])
def test_the_road_takes_out_a_bias_across_it(shape, drive):
    path_m = shape(drive, 10 * TIMES_S)
    bias_m = np.diff(path_m[19:21], axis=0) @ [[0, 2], [-2, 0]]
    site = Site(gnss=GnssErrors(bias_m=2.0), road=road_of(shape))
    found_m = np.array([each.posterior["mean"][0, :2] for each in filtered(site, path_m + bias_m)])
    along = np.gradient(path_m @ [1, 1j])
    across_m = ((found_m - path_m) @ [1, 1j] / along).imag * np.abs(along)
    assert np.abs(across_m).mean() < 0.9


def test_lone_frames_give_a_road_and_no_positions_give_none():
    recording, places_m = passes(bend(0, 10 * TIMES_S)[:, None])
    road = fit_road(recording, places_m)
    assert np.isfinite(road.mean).all() and (np.linalg.eigvalsh(road.covariance) > 0).all()
    assert not len(fit_road(recording, places_m * np.nan).mean)


def test_the_connected_track_is_found_from_its_beams_alone():
    road = road_with_boxes(drives=8)
    blind = replace(road, gnss_deg=None, position_m=None)
    site = Site(gnss=GnssErrors(bias_m=0.0), **fit_detectors(blind, ["boxes"], None, None))
    error_m = np.hypot(
        *(places_by_beams(blind, site, directions(blind)[0]) - road.position_m[:, :2]).T
    )
    assert (error_m < 1.5).mean() > 0.7
    assert (error_m > 4).mean() < 0.05
