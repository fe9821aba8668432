"""Whichever rows are moved, deleted or repeated, each keeps its measurements, or is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import example, given
from hypothesis import strategies as st

import beamsight
from beamsight import BeamsightError
from beamsight.recording.lazy import LazyColumn

ROAD = toy.road(drives=4, frames=4)
ROWS = list(range(len(ROAD)))
WITH_CLOUDS = replace(
    ROAD, lidar=LazyColumn.from_array(np.ones((16, 1, 4)) * ROAD.frame[:, None, None])
)
KEPT = st.lists(st.sampled_from(ROWS), min_size=1, unique=True)
MOVED_DRIVES = st.permutations(range(4)).map(
    lambda drives: [4 * d + n for d in drives for n in range(4)]
)
EDITS = st.one_of(
    st.permutations(ROWS),
    MOVED_DRIVES,
    KEPT,
    KEPT.map(sorted),
    st.lists(st.sampled_from(ROWS), min_size=1, max_size=20),
)


def assert_own_measurements(read, order, original=ROAD):
    assert sorted(read.frame) == sorted(original.frame[order])
    own = original.select(read.frame - 1)
    for column in ("drive", "power_db", "best_beam", "gnss_deg", "blocked"):
        np.testing.assert_allclose(getattr(read, column), getattr(own, column), err_msg=column)
    assert not (read.frame <= read.previous(read.frame, 0)).any()


def saved(tmp_path_factory, recording):
    folder = beamsight.save_recording(recording, tmp_path_factory.mktemp("native"))
    table = folder / "inputs/0001/rows.csv"
    return folder, table, pd.read_csv(table, dtype=str)


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return saved(tmp_path_factory, WITH_CLOUDS)


@given(EDITS)
def test_native_rows_keep_their_measurements(native, order):
    folder, table, rows = native
    rows.iloc[order].to_csv(table, index=False)
    if len(set(order)) < len(order):
        with pytest.raises(BeamsightError, match="repeats a drive, frame and vehicle"):
            beamsight.load(folder)
    else:
        assert_own_measurements(read := beamsight.load(folder), order)
        assert [read.lidar.get(row)[0, 0] for row in range(len(read))] == read.frame.tolist()


@pytest.fixture(scope="module", params=["moving", "fixed link", "own labels"])
def matched_by_order(request, tmp_path_factory):
    """As saved before rows named their sweeps. With a fixed link, every row has one best beam."""
    recording = ROAD
    if request.param == "fixed link":
        power_db = np.where(np.arange(64) == 9, 5.0, ROAD.power_db)
        recording = replace(ROAD, power_db=power_db, best_beam=np.full(len(ROAD), 9))
    elif request.param == "own labels":
        recording = replace(ROAD, best_beam=ROAD.best_beam + np.resize([0, 1, 0, -1, 0], len(ROAD)))
    folder, table, rows = saved(tmp_path_factory, recording)
    return recording, folder, table, rows.drop(columns="sweep_id")


@given(EDITS)
@example(ROWS)
@example([*ROWS[8:12], *ROWS[4:8], *ROWS[:4], *ROWS[12:]])
@example(ROWS[1:])
def test_rows_that_are_matched_by_order_keep_their_sweeps_or_are_refused(matched_by_order, order):
    recording, folder, table, rows = matched_by_order
    rows.iloc[order].to_csv(table, index=False)
    try:
        assert_own_measurements(beamsight.load(folder), order, recording)
    except BeamsightError as error:
        assert order != ROWS and "rows.csv" in str(error)


def test_the_array_may_be_edited_too(tmp_path_factory):
    folder, table, rows = saved(tmp_path_factory, ROAD)
    sweeps = table.with_name("sweep_db.npy")
    rows[1:].to_csv(table, index=False)
    np.save(sweeps, ROAD.power_db[:0:-1].astype(np.float32))
    np.testing.assert_allclose(beamsight.load(folder).power_db, ROAD.power_db[1:], rtol=1e-6)
    np.save(sweeps, ROAD.power_db[1:] + 3)
    np.testing.assert_array_equal(beamsight.load(folder).power_db, ROAD.power_db[1:] + 3)
    np.save(sweeps, ROAD.power_db + 3)
    with pytest.raises(BeamsightError, match="has 15 rows for 16 sweeps"):
        beamsight.load(folder)


@pytest.mark.parametrize("has_sweeps", [True, False])
def test_a_row_in_another_part_never_takes_that_parts_measurements(tmp_path, has_sweeps):
    whole = WITH_CLOUDS if has_sweeps else replace(WITH_CLOUDS, power_db=None)
    beamsight.save_recording(
        [whole.select(whole.drive <= 2), whole.select(whole.drive > 2)], tmp_path
    )
    first, second = (tmp_path / f"inputs/000{part}/rows.csv" for part in (1, 2))
    rows = pd.read_csv(first)
    pd.concat([pd.read_csv(second), rows[4:]]).to_csv(second, index=False)
    rows[:4].to_csv(first, index=False)
    if has_sweeps:
        with pytest.raises(BeamsightError, match="row 9: its sweep_id names no sweep"):
            beamsight.load(tmp_path)
    else:
        read = beamsight.load(tmp_path)
        assert [read.lidar.get(row) is None for row in range(16)] == (read.drive == 2).tolist()


def test_without_its_array_a_recording_has_best_beams_and_no_powers(tmp_path_factory):
    folder, table, rows = saved(tmp_path_factory, ROAD)
    rows[::-1].to_csv(table, index=False)
    table.with_name("sweep_db.npy").unlink()
    read = beamsight.load(folder)
    assert read.power_db is None and read.best_beam.tolist() == ROAD.best_beam.tolist()
    assert [(each.sensor, each.kind) for each in read.problems] == [("sweep", "missing file")]


@pytest.fixture(scope="module")
def deepsense(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepsense")
    pairs = zip(ROAD.frame, ROAD.blocked, strict=True)
    labels = [toy.write_numbers(folder, f"unit1/label_data/label_{n}.txt", y) for n, y in pairs]
    return folder, toy.write_files(folder, ROAD).assign(unit1_blockage=labels)


@given(EDITS)
def test_deepsense_rows_keep_their_measurements(deepsense, order):
    folder, index = deepsense
    index.iloc[order].to_csv(folder / "scenario.csv", index=False)
    if len(set(order)) < len(order):
        with pytest.raises(BeamsightError, match="appears twice"):
            beamsight.load(folder)
    else:
        assert_own_measurements(beamsight.load(folder), order)


@given(EDITS.filter(lambda order: len(set(order)) == len(order)))
def test_the_rows_of_a_table_keep_their_measurements(order):
    rows = ROAD.select(np.array(order))
    table = {name: getattr(rows, name) for name in ("drive", "frame", "time_s", "blocked")}
    made = beamsight.from_table(
        table, origin_deg=toy.ORIGIN_DEG, gnss=rows.gnss_deg, power_db=rows.power_db
    )
    assert_own_measurements(made, order)
