"""`kalman` as a user meets it: untrained, trained with few labels or none, and in the scores."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy
from link_scenes import road_with_boxes, without_labels

import beamsight
from beamsight import BeamsightError, Frame, Link, Tracker
from beamsight.runtime.model import Model

ROAD = toy.road(drives=12)
UNSEEN = toy.road(drives=4, seed=5)


def error_m(table, road=UNSEEN):
    return np.hypot(*(table[["east_m", "north_m"]].to_numpy() - road.position_m[:, :2]).T)


def loss_db(beams, road=UNSEEN):
    return road.power_db.max(axis=1) - road.power_db[np.arange(len(road)), beams - 1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return beamsight.train(ROAD, tmp_path_factory.mktemp("kalman") / "model", method="kalman")


def test_untrained_it_answers_all_three_questions():
    table = beamsight.predict("kalman", UNSEEN)
    later, was_blocked = UNSEEN.previous_row >= 0, UNSEEN.previous(UNSEEN.blocked) == 1
    assert (table["status"] == "ok").all()
    assert (error_m(table) < table["radius95_m"]).mean() > 0.9
    assert np.median(loss_db(table["beam_1"])[later]) < 0.3
    assert table["blocked_prob"][was_blocked].median() > 0.5 > table["blocked_prob"].median()


@pytest.mark.parametrize("probes", [1, 4, 8])
def test_untrained_it_never_measures_more_than_its_budget(probes):
    table = beamsight.predict("kalman", UNSEEN, probes=probes)
    probed = table["probed"].str.split()
    assert probed.str.len().between(1, probes).all()
    assert all(str(beam) in beams for beam, beams in zip(table["served_beam"], probed, strict=True))
    assert probes < 4 or np.median(loss_db(table["served_beam"])) < 1


def test_untrained_a_higher_reliability_costs_more_probes():
    low, high = (beamsight.predict("kalman", UNSEEN, reliability=share) for share in (0.7, 0.95))
    counts = [table["probed"].str.split().str.len().mean() for table in (low, high)]
    assert counts[0] < counts[1] < 32
    assert (loss_db(high["served_beam"]) < 1).mean() > 0.85


def test_in_closed_loop_the_beams_that_were_not_probed_change_nothing():
    table = beamsight.predict("kalman", UNSEEN, probes=4)
    is_probed = [np.isin(np.arange(64) + 1, np.array(x.split(), int)) for x in table["probed"]]
    power_db = np.where(is_probed, UNSEEN.power_db, 20.0)
    other = replace(UNSEEN, power_db=power_db, best_beam=power_db.argmax(axis=1))
    pd.testing.assert_frame_equal(beamsight.predict("kalman", other, probes=4), table)


@pytest.mark.parametrize("probes", [None, 4])
def test_the_untrained_tracker_gives_what_predict_gives(probes):
    road = toy.road(drives=1, vehicles=2, seed=5)
    table = beamsight.predict("kalman", road, probes=probes)
    tracker = Tracker.load("kalman", num_beams=64, origin_deg=toy.ORIGIN_DEG, probes=probes)
    for rows, frame in road.frames():
        for row, (name, estimate) in zip(rows, tracker.step(frame).items(), strict=True):
            expected = table.loc[row, ["east_m", "north_m", "radius95_m", "blocked_prob", "beam_1"]]
            given = [*estimate.position_m[:2], estimate.radius95_m, estimate.blocked_prob]
            assert [*given, estimate.beams[0]] == pytest.approx(list(expected), abs=1e-4)
            beams = np.array(estimate.probes or estimate.beams)
            tracker.observe(name, beams=beams, power_db=road.power_db[row, beams - 1])


def test_the_untrained_tracker_does_what_it_is_told_enough_for():
    frame = Frame(links={"car": Link(gnss=tuple(UNSEEN.gnss_deg[0]))})
    placed = Tracker.load("kalman", origin_deg=toy.ORIGIN_DEG).step(frame)["car"]
    aimed = Tracker.load("kalman", num_beams=16).step(frame)["car"]
    assert placed.beams is None and aimed.position_m is None
    np.testing.assert_allclose(placed.position_m[:2], UNSEEN.gnss_m[0], atol=0.01)
    assert sorted(aimed.beams) == list(range(1, 17))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "origin_deg, num_beams and csi_layout"),
        ({"num_beams": 1}, "whole number from 2"),
        ({"origin_deg": toy.ORIGIN_DEG, "probes": 4}, "needs num_beams"),
        ({"num_beams": 8, "probes": 9}, "has 8 beams"),
    ],
)
def test_the_untrained_tracker_names_what_it_lacks(given, message):
    with pytest.raises(BeamsightError, match=message):
        Tracker.load("kalman", **given)


def test_training_beats_the_fixes_and_places_a_vehicle_by_its_beams(model):
    fixes_m = np.hypot(*(UNSEEN.gnss_m - UNSEEN.position_m[:, :2]).T)
    assert error_m(beamsight.predict(model, UNSEEN)).mean() < 0.6 * fixes_m.mean()
    assert np.median(error_m(beamsight.predict(model, UNSEEN, sensors="sweep"))) < 1.5


@pytest.mark.parametrize("method", ["kalman", "fusion"])
def test_with_no_labels_at_all_either_method_gives_kalman(tmp_path, method):
    model = beamsight.train(without_labels(ROAD), tmp_path / "m", method=method)
    assert any("so this is kalman" in note for note in model.card.notes) == (method == "fusion")
    assert not list(model.folder.glob("*.onnx"))
    table = beamsight.predict(model.folder, without_labels(UNSEEN))
    assert not {"beam_1", "blocked_prob"} & set(table)
    assert (error_m(table) < table["radius95_m"]).mean() > 0.9


def test_a_single_drive_is_enough_to_train_on(tmp_path):
    model = beamsight.train(toy.road(drives=1, frames=150), tmp_path / "m", method="kalman")
    table = beamsight.predict(model.folder, UNSEEN)
    assert np.isfinite(table[["east_m", "north_m", "radius95_m"]]).all(axis=None)
    assert np.median(loss_db(table["beam_1"])) < 1
    assert np.median(error_m(table)) < 4


SHORT = toy.road(drives=6, frames=14)
ROUGH = {
    "no clock": replace(SHORT, time_s=None),
    "no fix ever": replace(SHORT, gnss_deg=SHORT.gnss_deg * np.nan),
    "no powers": replace(SHORT, power_db=None),
    "a dead beam": replace(SHORT, power_db=np.where(np.arange(64) == 0, np.nan, SHORT.power_db)),
    "lone frames": toy.road(drives=40, frames=1),
    "beams that jump in every frame": toy.road(drives=20, frames=2),
}


@pytest.mark.parametrize("name", ROUGH)
def test_rough_recordings_train_and_every_answer_is_a_number(tmp_path, name):
    model = beamsight.train(ROUGH[name], tmp_path / "m", method="kalman")
    table = beamsight.predict(model, ROUGH[name])
    assert np.isfinite(table.drop(columns="up_m").select_dtypes("number")).all(axis=None)
    assert np.isfinite(model.site.codebook.sweeps_db).all()


@pytest.mark.parametrize("probes", [None, 4])
def test_the_stored_thresholds_are_those_that_are_scored(model, probes):
    field = "probing_thresholds" if probes else "blockage_thresholds"
    assert len(getattr(model.card, field)["kalman"]) == 3
    probability = beamsight.predict(model, UNSEEN, probes=probes)["blocked_prob"]
    changed, scores = Model(model.folder), set()
    for threshold in (getattr(model.card, field)["kalman"][0], 0.001):
        changed.card = model.card.model_copy(update={field: {"kalman": (threshold,) * 3}})
        is_called = probability >= threshold
        f1 = 2 * (is_called @ UNSEEN.blocked) / (is_called.sum() + UNSEEN.blocked.sum())
        scored = beamsight.evaluate(changed, UNSEEN, probes=probes).value("blockage", "f1_now")
        assert scored == pytest.approx(f1)
        scores.add(scored)
    assert len(scores) == 2


@pytest.mark.parametrize("data", [ROAD, UNSEEN], ids=["its own drives", "other drives"])
@pytest.mark.parametrize("probes", [None, 4])
def test_kalman_stands_beside_another_method_in_every_table(tmp_path, data, probes):
    model = beamsight.train(ROAD, tmp_path / "m", method="hold")
    tables = beamsight.evaluate(model, data, probes=probes).tables
    assert {"beam", "position", "blockage"} <= set(tables)
    assert all("kalman" in table.scores for table in tables.values())


def test_the_site_comes_back_from_the_model_as_it_was_fitted(tmp_path, monkeypatch):
    from beamsight.workflows import site_fitting

    fitted, fit_site = [], site_fitting.fit_site
    monkeypatch.setattr(
        site_fitting, "fit_site", lambda *a: fitted.append(fit_site(*a)) or fitted[0]
    )
    beamsight.train(road_with_boxes(drives=6), tmp_path / "m", method="kalman")
    (values, arrays), (read_values, read_arrays) = (
        site.stored() for site in (*fitted, Model(tmp_path / "m").site)
    )
    assert {name.split(".")[0] for name in arrays} >= {"road", "codebook", "beam_map", "boxes"}
    assert read_values == values
    np.testing.assert_equal(read_arrays, arrays)


def test_a_teacher_that_a_model_names_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "named_teacher.py").write_text("def find(picture):\n    return []\n")
    monkeypatch.syspath_prepend(tmp_path)
    data, settings = without_labels(ROAD), {"teacher": "named_teacher:find", "gnss_error95_m": 7}
    beamsight.train(data, tmp_path / "m", settings=settings)
    sys.modules.pop("named_teacher", None)
    assert Model(tmp_path / "m").card.settings["teacher"] == "named_teacher:find"

    beamsight.predict(tmp_path / "m", data)
    adapted = beamsight.train(data, tmp_path / "next", start_from=tmp_path / "m")
    assert "named_teacher" not in sys.modules
    assert "named_teacher" not in adapted.card.settings["teacher"]
    assert adapted.card.settings["gnss_error95_m"] == 7


def test_training_from_a_model_of_format_1_says_what_it_took(real_data, tmp_path):
    shutil.unpack_archive(real_data / "released-0.2.0.zip", tmp_path)
    old = tmp_path / "released-0.2.0/models/fusion-radio"
    model = beamsight.train(without_labels(ROAD), tmp_path / "m", start_from=old, sensors="gnss")
    assert "From fusion-radio: its sensors, settings and reading options" in model.card.notes[0]
    assert "Not its weights" in model.card.notes[0]
    assert (
        model.card.settings["width"]
        == json.loads((old / "model.json").read_text())["settings"]["width"]
    )
