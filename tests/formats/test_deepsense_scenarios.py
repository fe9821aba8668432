"""The blockage task, and the scenarios whose index differs from those of 1 to 9 and 31 to 34."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import beamsight
from beamsight import BeamsightError

ROAD = toy.road(drives=4, frames=10)
SWEEP = "./unit1/mmWave_data/mmWave_power_{}.txt"
FRAMES = 300


def is_blocked(frame):
    return (np.asarray(frame) % 17 < 2).astype(int)


def write_sweeps(folder, frames):
    """A sweep's first power tells its frame's number."""
    for frame in frames:
        toy.write_numbers(folder, SWEEP.format(frame), [frame / 1000, 0.9, 0.2])


def frame_of(recording):
    return np.round(1000 * 10 ** (recording.power_db[:, 0] / 10))


def write_horizon(folder, starts, horizon):
    starts = np.array(starts)
    rows = pd.DataFrame(
        {f"unit1_pwr_60ghz_{k + 1}": map(SWEEP.format, starts + k) for k in range(8)}
    )
    for k in range(1, horizon + 1):
        rows["blockage_final" if horizon == 1 else f"blockage_{k}"] = is_blocked(starts + 7 + k)
    (folder := folder / f"future-{horizon}").mkdir(exist_ok=True)
    for number, part in enumerate(("train", "val", "test")):
        own = rows[number::3].reset_index(drop=True)
        own.set_axis(own.index + 1).to_csv(folder / f"s_dev_series_{part}.csv", index_label="index")
    return folder


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    write_sweeps(folder := tmp_path_factory.mktemp("download") / "task", range(1, FRAMES + 8))
    return folder


def assert_labelled_and_apart(read, horizon):
    first = frame_of(read).reshape(-1, 8 + horizon)[:, :1]
    frame = first + np.arange(8 + horizon)
    np.testing.assert_array_equal(frame_of(read).reshape(frame.shape)[:, :8], frame[:, :8])
    blocked = read.blocked.reshape(frame.shape)
    assert np.isnan(blocked[:, :8]).all() and (blocked[:, 8:] == is_blocked(frame[:, 8:])).all()
    assert pd.Series(read.block).groupby(frame.ravel()).nunique().max() == 1


def test_each_horizon_reads_by_any_path_and_the_whole_download_gives_the_longest(task):
    for horizon in (1, 5, 10):
        write_horizon(task, [1, 3, 40, 41, 80, 120], horizon)
    archive = shutil.make_archive(task.parent / "task", "zip", task.parent, "task")
    for path, horizon in [
        (task / "future-1", 1),
        (task / "future-5/s_dev_series_val.csv", 5),
        (f"{archive}/task/future-5", 5),
        (task, 10),
        (archive, 10),
    ]:
        read = beamsight.load(path)
        assert (len(read), len(set(read.block)), read.problems) == (6 * (8 + horizon), 4, ())
        assert_labelled_and_apart(read, horizon)
    assert "future-10 is read" in read.notes[0]


@given(st.lists(st.integers(1, FRAMES), min_size=3, max_size=40), st.sampled_from([1, 5]))
def test_windows_in_any_order_or_twice_keep_their_labels_and_share_no_frame(task, starts, horizon):
    read = beamsight.load(write_horizon(task, starts, horizon))
    assert sorted(frame_of(read)[read.frame == 1]) == sorted(starts)
    assert_labelled_and_apart(read, horizon)


def test_one_chain_of_windows_is_cut_and_those_across_a_cut_are_left_out(task):
    read = beamsight.load(write_horizon(task, np.arange(FRAMES) + 1, 1))
    assert_labelled_and_apart(read, 1)
    assert len(set(read.block)) == 8 and len(set(read.drive)) == FRAMES - 7 * 8
    assert "56 rows that would lie in two blocks are left out" in read.notes[-1]


@pytest.mark.parametrize(("horizon", "windows"), [(1, 592), (5, 2316), (10, 6003)])
def test_the_real_blockage_task(real_data, horizon, windows):
    inside = f"scenario17-task/future-{horizon}"
    read = beamsight.load(real_data / "scenario17-task.zip" / inside)
    with zipfile.ZipFile(real_data / "scenario17-task.zip") as archive:
        tables = [pd.read_csv(archive.open(n)) for n in archive.namelist() if f"{inside}/s" in n]
    rows = pd.concat(tables)
    first = rows["unit1_pwr_60ghz_1"].str.extract(r"(\d+)\.txt")[0].astype(int)
    labels = rows.filter(like="blockage").to_numpy()[np.argsort(first)]
    np.testing.assert_array_equal(read.blocked.reshape(windows, -1)[:, 8:], labels)
    frame = np.sort(first)[:, None] + np.arange(8 + horizon)
    assert pd.Series(read.block).groupby(frame.ravel()).nunique().max() == 1


@pytest.fixture
def shifted(tmp_path):
    """As scenario 20: `index` jumps by 8 in the last drive, and the label files do not."""
    row = np.arange(1, 41)
    write_sweeps(tmp_path, row)
    for number in row:
        toy.write_numbers(tmp_path, f"unit1/label_data/label_{number}.txt", is_blocked(number))
    index = row + 8 * (row > 30)
    return pd.DataFrame(
        {
            "index": index,
            "unit1_pwr_60ghz": map(SWEEP.format, row),
            "unit1_blockage": [f"./unit1/label_data/label_{number}.txt" for number in index],
            "seq_index": (row + 9) // 10,
        }
    )


@pytest.mark.parametrize("kept", [slice(None), slice(5, 32), slice(30, 32), slice(0, 40, 3)])
def test_label_files_that_go_by_row_never_label_another_frame(tmp_path, shifted, kept):
    shifted[kept].to_csv(tmp_path / "scenario20.csv", index=False)
    read = beamsight.load(tmp_path)
    expected = is_blocked(frame_of(read)).astype(float)
    if kept != slice(None):  # With rows gone, their numbers are no longer known.
        expected[read.drive == 4] = np.nan
    blocked = np.full(len(read), np.nan) if read.blocked is None else read.blocked
    np.testing.assert_array_equal(blocked, expected)
    assert "numbered by row" in read.problems[0].kind


def test_scenario_35_has_other_names(tmp_path):
    names = {"index": "abs_idx", "unit1_loc": "unit1_gps", "unit2_loc": "unit2_gps"}
    names |= {"unit1_pwr_60ghz": "unit1_pwr", "unit1_beam_index": "best_beam"}
    index = toy.write_files(tmp_path, ROAD).rename(columns=names).drop(columns="time_stamp[UTC]")
    index["abs_idx"] += 100
    index["timestamp"] = [f"10:00:{n // 10:02d}-{n % 10 * 100_000}" for n in range(len(ROAD))]
    index.assign(max_power=0.4).to_csv(tmp_path / "scenario35.csv", index=False)
    read = beamsight.load(tmp_path)
    assert (read.frame[0], read.problems, read.notes) == (101, (), ())
    assert read.usual_step_s == pytest.approx(0.1)
    np.testing.assert_allclose(read.gnss_m, ROAD.gnss_m)
    shutil.rmtree(tmp_path / "unit1/mmWave_data")
    with pytest.raises(BeamsightError, match="may count from 0 or from 1"):
        beamsight.load(tmp_path)
    assert beamsight.load(tmp_path, first_beam=1).best_beam.tolist() == ROAD.best_beam.tolist()


@pytest.fixture
def between_vehicles(tmp_path):
    """The receiver drives north, 12 m behind the transmitter and 3 m to the east of it."""
    receiver_m = np.array([[0, 0], [0, 2], [0, 4]])
    best_beam = np.array([0, 130, 255])
    power = np.where(np.arange(256) == best_beam[:, None], 0.5, 0.01).reshape(3, 4, 64)
    files = {f"unit1_pwr{panel + 1}": power[:, panel] for panel in range(4)}
    files["unit1_gps1"] = toy.degrees(receiver_m)
    files["unit2_gps1"] = toy.degrees(receiver_m + np.array([-3, 12]))
    index = pd.DataFrame({"abs_index": [7, 8, 9], "seq_index": 1, "unit1_overall-beam": best_beam})
    index["timestamp"] = ["11-46-31.9", "11-46-32.000000", "11-46-32.10"]
    for column, values in files.items():
        name = column.replace("_", "/") + "/{}.txt"
        index[column] = [
            toy.write_numbers(tmp_path, name.format(n), x) for n, x in enumerate(values)
        ]
    index = index.assign(**{"unit1_pwr1_best-beam": 0, "unit1_rgb5": "unit1/rgb5/1.jpg"})
    index.to_csv(tmp_path / "scenario36.csv", index=False)
    return index


def test_four_panels_are_one_codebook_round_a_moving_receiver(tmp_path, between_vehicles):
    read = beamsight.load(tmp_path)
    assert (read.num_beams, read.best_beam.tolist(), read.problems) == (256, [0, 130, 255], ())
    np.testing.assert_allclose(read.position_m[:, :2], [[-3, 12]] * 3, atol=0.01)
    np.testing.assert_allclose(np.diff(read.time_s), 0.1)
    assert "Columns of files that are not read: unit1_rgb5." in read.notes
    (tmp_path / "unit1/pwr3/1.txt").unlink()
    assert beamsight.load(tmp_path).best_beam.tolist() == [0, 130, 255]
    shutil.rmtree(tmp_path / "unit1", ignore_errors=True)
    shutil.rmtree(tmp_path / "unit2")
    read = beamsight.load(tmp_path)
    assert (read.num_beams, read.best_beam.tolist()) == (256, [0, 130, 255])


@pytest.mark.parametrize("kept", ["index|pwr[123]$|gps", "index|rgb5"])
def test_another_layout_is_named_as_unsupported(tmp_path, between_vehicles, kept):
    between_vehicles.filter(regex=kept).to_csv(tmp_path / "scenario36.csv", index=False)
    with pytest.raises(BeamsightError, match="this layout of DeepSense is unsupported"):
        beamsight.load(tmp_path)


@pytest.mark.parametrize("in_files", [True, False])
def test_a_drone_has_a_height(tmp_path, in_files):
    height_ft = 100.0 + ROAD.frame
    files = [toy.write_numbers(tmp_path, f"unit2/height/{x:.0f}.txt", x) for x in height_ft]
    toy.write_scenario(tmp_path, ROAD, unit2_height=files if in_files else height_ft)
    assert beamsight.load(tmp_path).position_m[[0, -1], 2] == pytest.approx([30.785, 42.672], 1e-4)


def test_a_number_after_a_beam_column_is_its_codebook_and_absent_files_are_told(tmp_path):
    columns = {"unit1_rgb": "./unit1/1.jpg", "unit1_beam_32": [5, 10], "unit1_beam_64": [10, 20]}
    pd.DataFrame({"index": [1, 2], **columns}).to_csv(tmp_path / "s.csv", index=False)
    read = beamsight.load(tmp_path)
    assert (read.best_beam.tolist(), read.num_beams) == ([9, 19], 64)
    assert [(each.kind, each.example) for each in read.problems] == [
        ("column that is not read", "unit1_beam_32"),
        ("none of the named files", "unit1/1.jpg"),
    ]


def test_an_index_with_neither_files_nor_labels_is_refused(tmp_path):
    index = toy.write_files(tmp_path / "elsewhere", ROAD).drop(columns="unit1_beam_index")
    index.to_csv(tmp_path / "scenario.csv", index=False)
    with pytest.raises(BeamsightError, match=r"none of the files it names is there \(unit1/"):
        beamsight.load(tmp_path)


def test_a_sensor_that_was_not_downloaded_is_noted(tmp_path):
    read = beamsight.load(toy.write_scenario(tmp_path, ROAD, unit1_rgb="./unit1/1.jpg"))
    assert read.notes == ("Named by the index, but with no file on disk: camera.",)
