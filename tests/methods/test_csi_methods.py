"""What every method must do with CSI, and what `fusion` makes of an imperfect radio."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from csi_scenes import layout_of, matrices, road_with_csi

import beamsight
from beamsight.methods.kalman import Kalman
from beamsight.methods.nearest_csi import csi_keys, nearest_rows
from beamsight.methods.replay import replay
from beamsight.recording.impairments import Impairments, impair_recording
from beamsight.recording.lazy import LazyColumn

RADIO = Impairments(snr_db=25, clock_offset_ns=15, antenna_gain_db=1, antenna_phase_deg=20)
TRAINING = impair_recording(road_with_csi(drives=24, vehicles=2), RADIO)
ROAD = impair_recording(road_with_csi(drives=2, frames=20, vehicles=2, seed=5), RADIO)
PLACE = ["east_m", "north_m", "up_m"]


@pytest.fixture(scope="module")
def fusion(tmp_path_factory):
    settings = {"steps": 200, "batch_frames": 128}
    return beamsight.train(TRAINING, tmp_path_factory.mktemp("fusion"), settings=settings)


@pytest.fixture(scope="module", params=["fusion", "knn", "geometric"])
def model(request, tmp_path_factory):
    if request.param == "fusion":
        return request.getfixturevalue("fusion")
    return beamsight.train(TRAINING, tmp_path_factory.mktemp("model"), method=request.param)


def with_csi(csi):
    return replace(ROAD, csi=LazyColumn.from_array(csi))


@pytest.mark.parametrize("frame", [1, 2, 12, 21])
@pytest.mark.parametrize("change", [lambda csi: csi[::-1, ::-1], np.zeros_like])
def test_a_frames_csi_reaches_its_position_and_only_later_beams(model, frame, change):
    csi = matrices(ROAD)
    csi[ROAD.frame >= frame] = change(csi)[ROAD.frame >= frame]
    before, after = (beamsight.predict(model, r, sensors="csi") for r in (ROAD, with_csi(csi)))
    earlier, now = ROAD.frame < frame, ROAD.frame == frame
    pd.testing.assert_frame_equal(before[earlier], after[earlier], check_exact=True)
    assert not before[PLACE][now].equals(after[PLACE][now])

    before, after = (table.filter(regex="beam|blocked") for table in (before, after))
    pd.testing.assert_frame_equal(before[now], after[now], check_exact=True)
    if model.card.method != "geometric":
        assert not before[ROAD.frame == frame + 1].equals(after[ROAD.frame == frame + 1])


def test_nor_does_it_reach_the_beams_beside_other_sensors(fusion):
    csi = matrices(ROAD)
    csi[ROAD.frame == 9] = csi[0]
    before, after = (beamsight.predict(fusion, road) for road in (ROAD, with_csi(csi)))
    before, after = (t[ROAD.frame <= 9].filter(regex="beam|blocked") for t in (before, after))
    pd.testing.assert_frame_equal(before, after, check_exact=True)


@pytest.mark.parametrize("sensors", [None, "csi"])
def test_live_stepping_gives_the_numbers_of_batch_prediction(model, sensors):
    csi = matrices(ROAD)
    csi[0], csi[11:14], csi[30] = 0, np.nan, np.inf
    road = with_csi(csi).select(ROAD.drive == 1)
    batch = beamsight.predict(model, road, sensors=sensors)
    tracker = beamsight.Tracker.load(model.folder, sensors=sensors)
    for rows, frame in road.frames():
        estimates = tracker.step(frame)
        for row in rows:
            live, expected = estimates[road.vehicle[row]], batch.iloc[row]
            tracker.observe(road.vehicle[row], power_db=road.power_db[row])
            np.testing.assert_allclose(live.position_m, expected[PLACE].astype(float), atol=1e-3)
            assert live.status == expected["status"]
            assert (live.beams or [None])[0] == expected.get("beam_1")
            assert live.blocked_prob == pytest.approx(expected.get("blocked_prob"), abs=1e-3)


def test_the_common_phase_changes_nothing(model):
    turned = impair_recording(ROAD, Impairments(common_phase=True))
    before, after = (beamsight.predict(model, r, sensors="csi")[PLACE] for r in (ROAD, turned))
    pd.testing.assert_frame_equal(before, after, atol=0.01)


def test_live_csi_of_another_shape_is_refused(model):
    frame = beamsight.Frame(links={"car": beamsight.Link(csi=np.ones((8, 16), complex))})
    with pytest.raises(beamsight.BeamsightError, match=r"'car'.*\(8, 16\).*4x4 antennas by 8 sub"):
        beamsight.Tracker.load(model.folder).step(frame)


def test_under_clock_offset_fusion_falls_back_on_angle_and_road(fusion):
    evaluation = beamsight.evaluate(fusion, TRAINING, sensors="csi")
    assert evaluation.value("position", "median_m", "geometric") > 2
    assert evaluation.value("position", "median_m") < 0.8


def test_fusion_gives_a_link_never_heard_no_position(fusion):
    csi = matrices(ROAD)
    csi[(ROAD.frame == 1) | (ROAD.frame == 5)] = 0
    table = beamsight.predict(fusion, with_csi(csi), sensors="csi").query("vehicle == 'car-0'")
    assert table["status"].iloc[[0, 3, 4]].tolist() == ["no signal", "ok", "no signal"]
    assert table["east_m"].iloc[[0, 3, 4]].isna().tolist() == [True, False, False]


def test_a_wide_radius_doubts_the_wrap_only_where_there_is_no_fix(fusion):
    unsure = Kalman(fusion.site.changed(radius_factors=(100.0,) * 4))
    assert set(replay(unsure, ROAD, ["csi"]).status) == {"ambiguous range"}
    assert set(replay(unsure, ROAD, ["csi", "gnss"]).status) == {"ok"}


def test_another_array_is_refused_and_a_turned_one_is_unfamiliar(fusion):
    with pytest.raises(beamsight.BeamsightError, match=r"8x2 antennas .* trained on 4x4 .*--array"):
        beamsight.predict(fusion, replace(ROAD, csi_layout=layout_of(8, 2)))
    turned = replace(ROAD, csi_layout=layout_of(rotation_deg=(0, 0, 10)))
    assert set(beamsight.predict(fusion, turned)["status"]) == {"unfamiliar site"}


def test_large_matrices_are_still_found_by_their_folded_keys():
    table, noise = np.random.default_rng(0).normal(size=(2, 30, 64, 128)).view(complex)
    asked = np.concatenate([1j * table[[7, 3]] + noise[:2], 0 * noise[:1]])
    assert csi_keys(table).shape == (30, 512)
    assert nearest_rows(csi_keys(asked), csi_keys(table)).tolist() == [7, 3, -1]
