"""Times, powers and beam numbers are read in the unit that is stated, or refused when in doubt."""

import json

import numpy as np
import pandas as pd
import pytest
import toy

import beamsight
from beamsight import BeamsightError, Frame, Stream, from_table
from beamsight.cli.main import app
from beamsight.formats.options import ReadOptions

ROAD = toy.road(drives=2, frames=5)
TIME_S = 0.1 * np.arange(len(ROAD))


@pytest.mark.parametrize(
    ("unit", "ticks", "name"),
    [("ms", 1e3, "milliseconds"), ("us", 1e6, "microseconds"), ("ns", 1e9, "nanoseconds")],
)
@pytest.mark.parametrize("start_s", [0, 1.7e9])
def test_a_finer_clock_is_refused_until_its_unit_is_stated(tmp_path, unit, ticks, name, start_s):
    time = (start_s + TIME_S) * ticks
    message = f"looks like {name if start_s else 'milliseconds or less'}.*--time-unit"
    with pytest.raises(BeamsightError, match=message):
        from_table({"time_s": time})
    made = from_table({"time_s": time}, power_db=Stream(time, ROAD.power_db), time_unit=unit)
    assert set(made.drive) == {1} and made.usual_step_s == pytest.approx(0.1, abs=1e-5)
    np.testing.assert_array_equal(made.power_db, ROAD.power_db)

    table = beamsight.save_recording(made, tmp_path / "native") / "inputs/0001/rows.csv"
    pd.read_csv(table).assign(time_s=time).to_csv(table, index=False)
    scenario = toy.write_scenario(tmp_path / "scenario", ROAD, **{"time_stamp[UTC]": time})
    for folder in (tmp_path / "native", scenario):
        with pytest.raises(BeamsightError, match=message):
            beamsight.load(folder)
        np.testing.assert_allclose(beamsight.load(folder, time_unit=unit).time_s, made.time_s)
    if start_s:
        with pytest.raises(BeamsightError, match=f"looks like {name} since 1970"):
            Frame(time_s=time[0])


def test_a_slow_clock_that_was_stated_once_is_saved_as_such(tmp_path):
    made = from_table({"time_s": [0, 60, 120], "drive": 1}, time_unit="s")
    assert beamsight.load(beamsight.save_recording(made, tmp_path)).time_s.tolist() == [0, 60, 120]


def with_powers(folder, power):
    toy.write_scenario(folder, ROAD)
    for frame, values in zip(ROAD.frame, power, strict=True):
        toy.write_numbers(folder, f"unit1/mmWave_data/power_{frame}.txt", values)
    return folder


@pytest.mark.parametrize(
    ("power", "unit"),
    [
        (ROAD.power_db + 21, "db"),  # Positive, and most of them below 5.
        (ROAD.power_db + 60, "db"),
        (40 * 10 ** (ROAD.power_db / 10), "linear"),
        (10 ** (ROAD.power_db / 10) - 0.01, "linear"),  # With the noise taken off.
    ],
)
def test_powers_in_doubt_are_refused_until_their_unit_is_stated(tmp_path, power, unit):
    with pytest.raises(BeamsightError, match=r"may be linear or in dB.*--power-unit"):
        beamsight.load(with_powers(tmp_path, power))
    peak = power.max(axis=1)
    expected_db = peak if unit == "db" else 10 * np.log10(peak)
    read = beamsight.load(tmp_path, power_unit=unit)
    made = from_table({"time_s": TIME_S}, power_db=power, power_unit=unit)
    for recording in (read, made):
        np.testing.assert_allclose(np.nanmax(recording.power_db, axis=1), expected_db)


def test_a_mark_among_linear_powers_is_a_beam_that_was_not_measured(tmp_path):
    power = np.where(np.arange(64) < 9, -999, 10 ** (ROAD.power_db / 10))
    read = beamsight.load(with_powers(tmp_path, power))
    np.testing.assert_allclose(read.power_db, np.where(power > 0, ROAD.power_db, np.nan))


def test_the_first_beam_is_stated_or_shown_by_the_sweeps():
    table = {"best_beam": ROAD.best_beam}
    assert from_table(table, num_beams=64, first_beam=0).best_beam.tolist() == [*ROAD.best_beam]
    assert from_table(table, power_db=ROAD.power_db).best_beam.tolist() == [*ROAD.best_beam]
    with pytest.raises(BeamsightError, match="count from 0, and not from 1"):
        from_table(table, power_db=ROAD.power_db, first_beam=1)
    road = toy.road(drives=4)
    noisy = road.best_beam + np.resize([0, 0, 2, -1, -2], len(road))
    with pytest.raises(BeamsightError, match="may count from 0 or from 1"):
        from_table({"best_beam": noisy}, power_db=road.power_db)


def test_units_are_options_of_the_commands_and_no_model_remembers_them(tmp_path, capsys):
    data = str(with_powers(tmp_path, ROAD.power_db + 60))
    app(
        ["inspect", data, "--json", "--power-unit", "dB", "--first-beam", "1"],
        standalone_mode=False,
    )
    assert json.loads(capsys.readouterr().out)["label_ranges"]["peak_power_db"][1] == pytest.approx(
        60, abs=0.3
    )
    assert ReadOptions(power_unit="db", time_unit="ms").model_dump() == ReadOptions().model_dump()
    with pytest.raises(BeamsightError, match="time_unit: Input should be 's', 'ms'"):
        beamsight.load(data, time_unit="minutes")
