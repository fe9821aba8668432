"""What every network must do with the scene sensors, and what `fusion` makes of a failed one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import beamsight
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.lazy import LazyColumn


@pytest.fixture(scope="module")
def drive(small_street):
    return small_street.select(small_street.drive == 3)


@pytest.fixture(params=["fusion", "csi-vision", "beam-transformer"])
def model(request, comparison):
    return comparison.models[request.param]


def spoilt(drive, rows, **changes):
    """`drive` with each named sensor's measurement passed through a function in `rows`."""
    columns = {}
    for name, change in changes.items():
        column = getattr(drive, name)
        values = [column.get(row) for row in range(len(drive))]
        values = [change(x) if bad else x for x, bad in zip(values, rows, strict=True)]
        columns[name] = LazyColumn(np.arange(len(drive)).astype(object), values.__getitem__)
    return replace(drive, **columns)


def test_live_stepping_gives_the_numbers_of_batch_prediction(model, small_street, drive):
    # Two drives in the batch, so that its links belong to different scenes.
    both = beamsight.predict(model, small_street.select(np.isin(small_street.drive, [2, 3])))
    batch = both.query("drive == 3")
    tracker = beamsight.Tracker.load(model.folder)
    for rows, frame in drive.frames():
        estimates = tracker.step(frame)
        for row in rows:
            live, expected = estimates[drive.vehicle[row]], batch.iloc[row]
            tracker.observe(drive.vehicle[row], power_db=drive.power_db[row])
            np.testing.assert_allclose(
                live.position_m[:2], [expected.east_m, expected.north_m], atol=0.01
            )
            assert (live.beams or [None])[0] == expected.get("beam_1")
            assert live.blocked_prob == pytest.approx(expected.get("blocked_prob"), abs=1e-3)
            assert live.status == expected["status"]


def test_neither_later_scenes_nor_this_frames_radio_reach_the_beam(model, drive):
    now = np.unique(drive.frame)[6]
    changed = spoilt(drive, drive.frame > now, **dict.fromkeys(SCENE_SENSORS, np.flipud))
    changed = spoilt(changed, drive.frame >= now, csi=np.flipud)
    power_db = np.where((drive.frame >= now)[:, None], drive.power_db[:, ::-1], drive.power_db)
    changed = replace(changed, power_db=power_db, best_beam=power_db.argmax(axis=1))
    before, after = (beamsight.predict(model, each) for each in (drive, changed))
    pd.testing.assert_frame_equal(before[drive.frame < now], after[drive.frame < now])
    pd.testing.assert_frame_equal(
        *(table[drive.frame == now].filter(regex="beam|blocked") for table in (before, after)),
        check_exact=True,
    )
    assert not before[drive.frame > now].equals(after[drive.frame > now])


def test_columns_of_tasks_that_a_paper_does_not_do_are_left_out(comparison, drive):
    first, second = (
        beamsight.predict(comparison.models[name], drive)
        for name in ("csi-vision", "beam-transformer")
    )
    assert not list(first.filter(regex="beam|blocked|radius"))
    assert list(second.filter(regex="blocked|radius")) == ["blocked_prob"]


@pytest.mark.parametrize("sensor", ["camera", "lidar", "radar"])
@pytest.mark.parametrize("fault", ["black", "nan", "frozen"])
def test_a_failed_sensor_counts_as_an_absent_one(comparison, drive, sensor, fault):
    model, bad = comparison.models["fusion"], np.isin(drive.frame, np.unique(drive.frame)[4:9])
    last_good = getattr(drive, sensor).get(np.flatnonzero(bad)[0] - 1)
    change = {
        "black": np.zeros_like,
        "nan": lambda x: np.full_like(x, 255 if sensor == "camera" else np.nan),
        "frozen": lambda _: last_good,
    }[fault]
    failed = beamsight.predict(model, spoilt(drive, bad, **{sensor: change}))
    absent = beamsight.predict(model, spoilt(drive, bad, **{sensor: lambda _: None}))
    # A vehicle that arrives during the freeze has seen no earlier frame to compare with.
    steady = np.isin(drive.vehicle, drive.vehicle[drive.frame == drive.frame[bad].min() - 1])
    pd.testing.assert_frame_equal(failed[steady], absent[steady])
    assert np.isfinite(failed[["east_m", "radius95_m", "blocked_prob"]]).all(axis=None)
    assert not failed[bad].equals(beamsight.predict(model, drive)[bad])


@pytest.mark.parametrize("sensor", ["camera", "lidar"])
def test_another_view_is_an_unfamiliar_site(comparison, drive, sensor):
    model = comparison.models["fusion"]
    turn = {
        "camera": lambda image: np.roll(image, 150, axis=1),
        "lidar": lambda x: x[:, [1, 0, 2, 3]],
    }
    moved = spoilt(drive, np.ones(len(drive), bool), **{sensor: turn[sensor]})
    assert set(beamsight.predict(model, moved)["status"]) == {"unfamiliar site"}
    assert "unfamiliar site" not in set(beamsight.predict(model, drive)["status"])


def test_a_live_measurement_of_the_wrong_kind_is_refused(comparison):
    tracker = beamsight.Tracker.load(comparison.models["fusion"].folder)
    links = {"car": beamsight.Link()}
    with pytest.raises(beamsight.BeamsightError, match=r"camera is float64 .* RGB bytes"):
        tracker.step(beamsight.Frame(links=links, camera=np.ones((9, 16, 3))))
    with pytest.raises(
        beamsight.BeamsightError, match=r"shape \(4, 64, 64\), .* calibrated on \(4, 128, 64\)"
    ):
        tracker.step(beamsight.Frame(links=links, radar=np.ones((4, 64, 64), complex)))


@pytest.mark.parametrize(
    ("changes", "sensors", "columns"),
    [
        ({}, "radar", {"east_m", "beam_1"}),
        ({"position_m": None, "gnss_deg": None}, "sweep,lidar", {"beam_1"}),
        (
            {"position_reference": "gnss", "power_db": None, "best_beam": None},
            "gnss,boxes",
            {"east_m"},
        ),
    ],
)
def test_fusion_learns_from_whichever_labels_there_are(
    small_street, tmp_path, changes, sensors, columns
):
    street = replace(small_street.select(small_street.drive < 5), site=None, **changes)
    model = beamsight.train(street, tmp_path, sensors=sensors, settings={"steps": 2})
    table = beamsight.predict(model, street)
    assert set(table) & {"east_m", "beam_1"} == columns
    assert np.isfinite(table[[*columns, "blocked_prob"]]).all(axis=None)
