"""The codebook, the beam map and the CSI radio, as they were planted."""

from dataclasses import replace

import csi_scenes
import numpy as np
import pytest
import toy
from link_scenes import STEP_S, passes

import beamsight
from beamsight.calibration.beam_map import fit_beam_map
from beamsight.calibration.codebook import fit_codebook
from beamsight.calibration.csi import fit_radio
from beamsight.recording.lazy import LazyColumn

BEAMS = np.arange(32)


def sweep_db(direction):
    """A main lobe, a side lobe ten beams above it, and a floor 15 dB down."""
    apart = BEAMS - np.asarray(direction)[..., None]
    lobes = np.exp(-((apart / 2) ** 2) / 2) + 0.25 * np.exp(-(((apart - 10) / 2) ** 2) / 2)
    return 10 * np.log10(lobes + 0.03) - 50


def test_the_codebooks_patterns_floor_and_traffic_are_found():
    random = np.random.default_rng(0)
    direction = (random.uniform(1, 2, (20, 1)) + 7 * STEP_S * np.arange(40)).ravel()
    power_db = sweep_db(direction) + random.normal(0, 0.1, (800, 32))
    recording = replace(
        passes(np.zeros((20, 40, 2)))[0],
        power_db=power_db,
        best_beam=power_db.argmax(axis=1),
        num_beams=32,
    )
    codebook = fit_codebook(recording)
    inner = (codebook.grid > 5) & (codebook.grid < 25)
    missed_db = codebook.sweeps_db + codebook.reference_db - sweep_db(codebook.grid)
    assert np.abs(missed_db[inner]).max() < 1.5
    assert np.abs(missed_db[inner]).mean() < 0.3
    assert np.median(codebook.floor) == pytest.approx(0.03, rel=0.2)
    np.testing.assert_array_equal(codebook.best_beam(BEAMS[5:25] + 0.1), BEAMS[5:25])
    np.testing.assert_allclose(codebook.usual_rate[inner], 7, rtol=0.15)
    assert codebook.grid[codebook.entry_share.argmax()] < 4
    assert codebook.ahead(np.array([10.0]), np.array([7.0]), np.array([0.5])) == pytest.approx(
        13.5, abs=0.5
    )


def lanes():
    """Cars pass both ways, in lanes from 10 to 28 m east."""
    random, drive = np.random.default_rng(0), np.arange(24)[:, None]
    north_m = np.where(drive % 2, -1, 1) * random.uniform(6, 9, (24, 1)) * np.linspace(-2, 2, 41)
    return passes(np.dstack(np.broadcast_arrays(10 + 6 * (drive // 2 % 4), north_m)))


@pytest.mark.parametrize(("origin_m", "order"), [((0, 0), 1), ((-3, 2), -1)])
def test_the_beam_map_finds_an_array_away_from_its_stated_place(origin_m, order):
    recording, places_m = lanes()
    azimuth_rad = np.angle((places_m - origin_m) @ [1, 1j])
    direction = 31.5 + order * 34 * np.sin(azimuth_rad)
    noise = np.random.default_rng(1).normal(0, 0.3, len(direction))
    beam_map = fit_beam_map(recording, places_m, direction + noise, True)
    assert beam_map.origin_m == pytest.approx(origin_m, abs=0.7)
    assert beam_map.lead_s == pytest.approx(0, abs=0.05)
    assert np.median(np.abs(beam_map.azimuth_of(direction)[0] - azimuth_rad)) < 0.03


def test_the_beam_map_finds_by_how_much_the_references_lag():
    recording, places_m = lanes()
    direction = 31.5 + 34 * np.sin(np.angle(places_m @ [1, 1j]))
    late_m = recording.previous(recording.previous(recording.previous(places_m)))
    assert fit_beam_map(recording, late_m, direction, True).lead_s == pytest.approx(0.3, abs=0.07)


def test_beams_that_have_nothing_to_do_with_the_place_give_no_map():
    recording, places_m = lanes()
    direction = np.random.default_rng(0).uniform(0, 63, len(recording))
    assert fit_beam_map(recording, places_m, direction, True) is None


def with_csi(road, factor):
    return replace(
        road, csi=LazyColumn.from_array((csi_scenes.matrices(road) * factor).astype("c8"))
    )


def clock_factor(layout, offset_m):
    """(row, 1, subcarrier), from what the clocks add to each row's range."""
    offsets_hz = np.array(layout.subcarriers) * layout.bandwidth_hz / layout.num_subcarriers
    return np.exp(-2j * np.pi * offsets_hz * offset_m[:, None, None] / csi_scenes.LIGHT_M_S)


@pytest.fixture(scope="module")
def road():
    return csi_scenes.road_with_csi(drives=16, frames=20)


def test_a_fixed_delay_is_found_and_a_clock_for_each_vehicle_is_told_from_it(road):
    own_m = np.random.default_rng(0).normal(0, 4, 16)[road.track_of_row]
    shared, apart = (
        fit_radio(with_csi(road, clock_factor(road.csi_layout, offset_m)), road.position_m, True)
        for offset_m in (np.full(len(road), 7.0), own_m)
    )
    assert (shared.range_offset_m, shared.clock_m) == pytest.approx((7, 0), abs=0.2)
    assert 2 < apart.clock_m < 6
    assert apart.range_m < 1


def test_the_antennas_phases_are_found_from_gnss_alone(road, tmp_path):
    phase_deg = np.random.default_rng(0).uniform(-180, 180, 16)
    faulty = with_csi(road, np.exp(1j * np.radians(phase_deg))[:, None])
    site = {"array_height_m": 5.0}
    unlabelled = replace(toy.with_gnss_as_reference(faulty), site=site)
    model = beamsight.train(unlabelled, tmp_path / "m", method="kalman", sensors="gnss,csi")
    missed_deg = model.site.csi.front_end.antenna_phase_deg - (phase_deg - phase_deg[0])
    assert np.abs((missed_deg + 180) % 360 - 180).max() < 30
    found_m = beamsight.predict(model, faulty, sensors="csi")[["east_m", "north_m"]].to_numpy()
    assert np.median(np.hypot(*(found_m - road.position_m[:, :2]).T)) < 1.2


def test_a_clock_offset_that_is_new_in_each_matrix_costs_only_the_range(road, tmp_path):
    offset_m = np.random.default_rng(0).uniform(0, 1000, len(road))
    faulty = with_csi(road, clock_factor(road.csi_layout, offset_m))
    model = beamsight.train(faulty, tmp_path / "m", method="kalman", sensors="csi")
    assert model.site.csi.range_m is None
    rows = np.isin(road.drive, model.split.test)
    table = beamsight.predict(model, faulty.select(rows))
    found, true = (
        table[["east_m", "north_m"]].to_numpy() @ [1, 1j],
        road.position_m[rows, :2] @ [1, 1j],
    )
    assert np.median(np.abs(np.angle(found / true, deg=True))) < 1
    assert (np.abs(found - true) < table["radius95_m"]).mean() > 0.85
    assert table["radius95_m"].median() < 6
