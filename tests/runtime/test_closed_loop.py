import shutil
from dataclasses import replace

import numpy as np
import pytest
import toy

import beamsight
from beamsight import BeamsightError, Tracker
from beamsight.evaluation.searches import SEARCHES
from beamsight.methods.probing import ANY_PRICE, ProbePlanner

ROAD = toy.road(drives=6, vehicles=2, seed=5)


def probed_mask(table):
    mask = np.zeros(ROAD.power_db.shape, bool)
    for row, text in enumerate(table["probed"]):
        mask[row, np.array(text.split(), int) - 1] = True
    return mask


@pytest.mark.parametrize("mode", [{"probes": 3}, {"reliability": 0.9}])
def test_beams_that_were_not_probed_change_nothing(toy_model, mode):
    table = beamsight.predict(toy_model, ROAD, **mode)
    mask = probed_mask(table)
    noise_db = np.random.default_rng(0).uniform(-20, 20, mask.shape)
    power_db = np.where(mask, ROAD.power_db, noise_db)
    other = replace(ROAD, power_db=power_db, best_beam=power_db.argmax(axis=1))
    assert beamsight.predict(toy_model, other, **mode).equals(table)
    strongest = np.where(mask, ROAD.power_db, -np.inf).argmax(axis=1)
    np.testing.assert_array_equal(table["served_beam"], strongest + 1)


def test_csi_is_off_in_closed_loop(comparison, small_street):
    model, drive = comparison.models["fusion"], small_street.select(small_street.drive == 1)
    table = beamsight.predict(model, drive, probes=4)
    assert table.equals(beamsight.predict(model, replace(drive, csi=None), probes=4))
    with pytest.raises(BeamsightError, match="with probing: has no csi"):
        Tracker(model, sensors="csi,sweep", probes=4)


def test_the_live_loop_gives_the_numbers_of_predict(toy_model):
    drive = ROAD.select(ROAD.drive == 1)
    table, tracker = beamsight.predict(toy_model, drive, probes=4), Tracker(toy_model, probes=4)
    for rows, frame in drive.frames():
        for row, (name, estimate) in zip(rows, tracker.step(frame).items(), strict=True):
            power_db = drive.power_db[row, np.array(estimate.probes) - 1]
            served = tracker.observe(name, beams=estimate.probes, power_db=power_db)
            assert " ".join(map(str, sorted(estimate.probes))) == table["probed"][row]
            assert served == table["served_beam"][row]


def test_the_scores_are_those_of_the_served_beams(toy_model, tmp_path):
    served = beamsight.predict(toy_model, ROAD, probes=4)["served_beam"] - 1
    best_db, served_db = ROAD.power_db.max(axis=1), ROAD.power_db[np.arange(len(ROAD)), served]
    scores = beamsight.evaluate(toy_model, ROAD, probes=4, report=tmp_path / "report.html")
    assert scores.value("beam", "power_loss_db") == pytest.approx(np.mean(best_db - served_db))
    assert scores.value("beam", "probes") == 4
    rate = np.log2(1 + 10 ** ((served_db - toy_model.card.noise_db) / 10)).mean()
    net = (1 - 4 * 5e-3 / 64 / ROAD.usual_step_s) * rate
    assert scores.value("beam", "net_se_bps_per_hz") == pytest.approx(net)
    periodic_db = scores.value("beam", "power_loss_db", "periodic")
    assert scores.value("beam", "power_loss_db") < periodic_db / 10
    assert "Power loss against overhead" in (tmp_path / "report.html").read_text()


def test_a_higher_reliability_costs_more_probes_and_is_reached(toy_model):
    low, high, highest = (
        beamsight.evaluate(toy_model, ROAD, reliability=p) for p in (0.8, 0.99, 0.999)
    )
    # On this easy road the fewest probes may already reach 0.99.
    probes = [each.value("beam", "probes") for each in (low, high, highest)]
    assert probes[0] <= probes[1] < probes[2] < 16
    assert low.value("beam", "within_1_db") >= 0.8
    assert high.value("beam", "within_1_db") >= 0.98


def test_a_model_without_a_probing_table_probes_its_best_guesses(toy_road, tmp_path):
    beamsight.train(toy_road, tmp_path / "model", method="hold")
    table = beamsight.predict(tmp_path / "model", ROAD, probes=2)
    guesses = np.sort(table[["beam_1", "beam_2"]], axis=1)
    assert table["probed"].tolist() == [f"{one} {other}" for one, other in guesses]
    with pytest.raises(BeamsightError, match="not calibrated"):
        Tracker.load(tmp_path / "model", reliability=0.9)


def test_a_probing_table_that_has_gone_missing_is_named(toy_model, tmp_path):
    shutil.copytree(toy_model.folder, tmp_path / "model")
    (tmp_path / "model/probing.safetensors").unlink()
    with pytest.raises(BeamsightError, match=r"probing\.safetensors"):
        beamsight.predict(tmp_path / "model", ROAD, probes=2)


@pytest.mark.parametrize("beams", [64, 200])
def test_the_planner_spreads_out_when_it_is_unsure(beams):
    planner = ProbePlanner.fit(toy.road(beams=beams).power_db)
    off = (np.arange(beams) - beams // 2) / (beams / 64)
    scores = -((off / np.array([[0.5], [8.0]])) ** 2) / 2
    sure, unsure = (np.flatnonzero(mask) for mask in planner.plan(scores, 3, ANY_PRICE))
    assert len(sure) == len(unsure) == 3
    assert np.ptp(unsure) > 2 * np.ptp(sure)
    counts = planner.plan(scores, 64, 0.1).sum(axis=1)
    assert counts[0] == 2 < counts[1]


@pytest.mark.parametrize("name", SEARCHES)
def test_each_search_spends_its_budget_and_finds_a_slow_car(name):
    power_db = -np.abs(np.arange(64) - np.linspace(20, 26, 320)[:, None])
    probed = SEARCHES[name](power_db, 4)
    assert 4 <= probed.sum(axis=1).mean() < 5
    looked = probed.any(axis=1)
    assert probed[np.arange(320), power_db.argmax(axis=1)][looked].all()


def test_the_forecast_scores_are_of_the_right_frames(toy_model):
    scores = beamsight.evaluate(toy_model, ROAD)
    guess = (beamsight.predict(toy_model, ROAD)["beam_1"] - 1).to_numpy().reshape(6, 30, 2)
    best = ROAD.best_beam.reshape(6, 30, 2)
    held = (guess[:, :-5] == best[:, 3:-2]).mean()
    assert scores.value("beam_ahead", "top1_in_3", "hold") == pytest.approx(held)
    for table, metric in (("beam_ahead", "power_loss_in_5_db"), ("position_ahead", "mean_in_5_m")):
        assert scores.value(table, metric) < scores.value(table, metric, "hold") / 2
