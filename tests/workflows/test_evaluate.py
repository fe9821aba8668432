import re
from dataclasses import replace

import numpy as np
import pytest
import toy

import beamsight
from beamsight import BeamsightError


def test_only_held_out_drives_are_scored_and_every_frame_of_them(toy_model, toy_road):
    scores = beamsight.evaluate(toy_model, toy_road)
    assert scores.held_out == (3, 7, 11, 15, 19, 23)
    assert (
        " ".join(scores.tables)
        == "beam beam_without_sweep position blockage position_ahead beam_ahead"
    )
    rows = np.isin(toy_road.drive, scores.held_out)
    right = beamsight.predict(toy_model, toy_road)["beam_1"] == toy_road.best_beam + 1
    top1 = scores.tables["beam"].scores["fusion"]["top1"]
    assert top1.low < top1.value == pytest.approx(right[rows].mean())
    assert list(scores.tables["beam"].scores) == ["fusion", "kalman", "hold", "knn"]
    assert scores.tables["blockage"].positives["f1_now"] == toy_road.blocked[rows].sum()
    assert "dataset's own" in scores.tables["blockage"].basis


def test_gnss_is_withheld_where_it_is_also_the_reference(toy_model, toy_road):
    road = toy.with_gnss_as_reference(toy_road)
    table = beamsight.evaluate(toy_model, road).tables["position"]
    assert (table.title, table.sensors) == ("Distance from GNSS", ("sweep",))
    assert table.scores["hold"]["rmse_m"].value > 5
    assert "position" not in beamsight.evaluate(toy_model, road, sensors="gnss").tables


def test_it_fails_when_no_drive_is_new(toy_road, tmp_path):
    model = beamsight.train(toy_road, tmp_path / "m", method="hold", test_fraction=0)
    with pytest.raises(BeamsightError, match="nothing to score"):
        beamsight.evaluate(model, replace(toy_road, drive=toy_road.drive + 100))


def test_a_task_download_leaks_only_when_asked_and_then_says_so(tmp_path):
    task = toy.write_task(tmp_path / "task", toy.road(drives=4))
    by_block = beamsight.evaluate(beamsight.train(task, tmp_path / "a", method="knn"), task)
    assert (by_block.unit, by_block.held_out) == ("block", (3, 7, 11, 15, 19))
    assert not by_block.leaking
    model = beamsight.train(task, tmp_path / "b", method="knn", published_split=True)
    published = beamsight.evaluate(model, task)
    assert (published.leaking, published.frames) == (True, 40)
    assert "LEAKING" in published.notes[-2]

    unlabelled = task / "challenge_dataset"
    assert beamsight.predict(model, unlabelled)["frame"].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(BeamsightError, match="no labels to score"):
        beamsight.evaluate(model, unlabelled)


def test_real_frames_are_recognised_in_another_download(real_data, tmp_path):
    model = beamsight.train(
        real_data / "scenario5.zip", tmp_path / "m", method="hold", test_fraction=0
    )
    with pytest.raises(BeamsightError, match="nothing to score"):
        beamsight.evaluate(model, real_data / "scenario5-position-task.zip")


def test_breakdowns_share_out_the_frames(comparison, small_street):
    model = comparison.models["hold"]
    scores = beamsight.evaluate(model, small_street, by="blocked,light,range,sensor")
    whole = scores.tables["position"]
    for groups in ("blocked|clear", "day|night", r"\d+_.*"):
        parts = [t for n, t in scores.tables.items() if re.fullmatch(f"position_({groups})", n)]
        means_m, frames = zip(
            *((t.scores["hold"]["mean_m"].value, t.frames) for t in parts), strict=True
        )
        assert sum(frames) == whole.frames
        assert np.average(means_m, weights=frames) == pytest.approx(
            scores.value("position", "mean_m")
        )
    alone = beamsight.evaluate(model, small_street, sensors="sweep")
    without, only = scores.tables["position_without_gnss"].scores, alone.tables["position"].scores
    # Beside a model with no site, kalman's radius is calibrated for the sensors of the evaluation.
    assert without.pop("kalman")["rmse_m"] == only.pop("kalman")["rmse_m"]
    assert without == only


def test_a_breakdown_without_its_labels_is_refused(toy_model, toy_road):
    with pytest.raises(BeamsightError, match="has no day or night labels"):
        beamsight.evaluate(toy_model, toy_road, by="light")


def test_a_model_adapts_to_another_site_and_remembers_what_its_source_saw(
    toy_model, toy_road, tmp_path
):
    few = toy.road(drives=4, seed=8)
    few = replace(few, origin_deg=few.origin_deg + 0.01, gnss_deg=few.gnss_deg + 0.01)
    assert set(beamsight.predict(toy_model, few)["status"]) == {"unfamiliar site"}
    adapted = beamsight.train(
        few, tmp_path, start_from=toy_model, settings={"steps": 3, "learning_rate": 1e-4}
    )
    assert set(beamsight.predict(adapted, few)["status"]) == {"ok"}
    # Three steps from nothing could not learn that a dip foretells a blockage.
    assert beamsight.evaluate(adapted, few).value("blockage", "f1_now") > 0.8
    assert beamsight.evaluate(adapted, toy_road).held_out == toy_model.split.test
