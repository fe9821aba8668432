"""No score misleads: what is held out, what a MODEL gives away, and what counts as a miss."""

import json
import shutil
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pytest
import toy
from safetensors.numpy import load_file

import beamsight
from beamsight import BeamsightError
from beamsight.evaluation.held_out import HeldOut
from beamsight.evaluation.tables import Scorer
from beamsight.methods.estimator import Estimates, Estimator
from beamsight.recording.blocks import contiguous_blocks
from beamsight.recording.labels import BlockageRule, BlockageSettings, Labelled
from beamsight.recording.splits import SplitSettings, split_recording

ROAD = toy.road()
DATASET = BlockageRule(kind="dataset", description="")


def test_what_was_left_out_is_said_and_train_names_the_drives_that_are_scored(tmp_path):
    power_db = ROAD.power_db.copy()
    power_db[90:100] = power_db[80:90]
    road = replace(ROAD, power_db=power_db)
    model = beamsight.train(road, tmp_path, method="hold")
    scores = beamsight.evaluate(model, road)
    assert scores.held_out == model.split.test == (3, 7, 11)
    assert scores.left_out == (1, 2, 4, 5, 6, 8, 9, 10, 12)
    assert scores.notes[:2] == (
        "Left out as used to make the model: drives 1, 2, 5, 6, 8, 9, 10, 12.",
        "Left out as repeating frames of a test drive: drive 4.",
    )


@pytest.mark.parametrize("drives", [1, 2])
def test_too_few_drives_are_cut_into_blocks(tmp_path, drives):
    road = toy.road(drives=drives, frames=200)
    model = beamsight.train(road, tmp_path, method="knn")
    scores = beamsight.evaluate(model, road)
    assert (scores.unit, scores.frames) == ("block", 50 * drives)
    assert scores.held_out == tuple(range(3, 20 * drives, 4))
    top1 = scores.tables["beam"].scores["hold"]["top1"]
    is_test = (road.frame - 1) // 10 % 4 == 2
    # A block's first frame has the sweep before it, as it would live.
    assert top1.value == (road.best_beam == road.previous(road.best_beam, -1))[is_test].mean()
    assert top1.low < top1.value < top1.high
    everything = beamsight.train(road, tmp_path, method="hold", test_fraction=0)
    with pytest.raises(BeamsightError, match="nothing to score"):
        beamsight.evaluate(everything, road)


def test_training_has_no_history_or_horizon_across_a_block_that_is_held_out():
    road = replace(toy.road(drives=1, frames=200), time_s=None)
    split = split_recording(road, SplitSettings())
    training = split.labelled(road, split.rows(road, split.train), None).recording
    assert len(training.tracks) > 1
    assert all((np.diff(training.frame[track]) == 1).all() for track in training.tracks)


@pytest.mark.parametrize("has_blocks", [False, True])
def test_one_drive_of_two_can_be_held_out(tmp_path, has_blocks):
    road = toy.road(drives=2, frames=60).select(np.arange(3, 120))
    road = replace(road, block=contiguous_blocks(road.frame) if has_blocks else None)
    model = beamsight.train(road, tmp_path, method="hold", test_drives=[2])
    assert (HeldOut(model, road).rows == (road.drive == 2)).all()


def test_one_long_test_drive_gets_an_interval_from_its_blocks(tmp_path):
    road = toy.road(drives=4, frames=200)
    scores = beamsight.evaluate(beamsight.train(road, tmp_path, method="hold"), road)
    assert (scores.unit, scores.held_out, scores.resampled) == ("drive", (3,), "block")
    top1 = scores.tables["beam"].scores["hold"]["top1"]
    assert top1.low < top1.value < top1.high


def stored_points(folder):
    """Every pair of neighbouring numbers in the files that hold anything of the data."""
    arrays = list(load_file(folder / "baselines.safetensors").values())
    rule = json.loads((folder / "model.json").read_text())["blockage_rule"]
    numbers = np.concatenate([np.ravel(each) for each in [*arrays, rule["power_map"]]])
    return np.column_stack([numbers[:-1], numbers[1:]])


@pytest.mark.parametrize("drives", [1, 12])
@pytest.mark.parametrize(("method", "holds_tracks"), [("hold", False), ("knn", True)])
def test_only_knn_holds_the_vehicles_fixes(tmp_path, drives, method, holds_tracks):
    road = toy.road(drives, frames=60)
    noise_deg = np.random.default_rng(0).normal(0, 2e-6, road.gnss_deg.shape)
    road = replace(road, gnss_deg=road.gnss_deg + noise_deg, blocked=None)
    road = toy.with_gnss_as_reference(road)
    beamsight.train(road, tmp_path, method=method)
    apart_m = np.linalg.norm(stored_points(tmp_path)[:, None] - road.gnss_m, axis=-1)
    assert (apart_m < 1e-3).any() == holds_tracks


def test_baselines_are_fitted_on_the_training_drives_or_else_on_their_cells(tmp_path):
    road, later = (toy.road(drives=40, seed=seed) for seed in (0, 1))
    road, later = (replace(r, gnss_deg=toy.degrees(r.position_m)) for r in (road, later))
    hold, knn = (beamsight.train(road, tmp_path / name, method=name) for name in ("hold", "knn"))

    def figures(model, data):
        scores = beamsight.evaluate(model, data)
        wanted = ("beam_without_sweep", "dba"), ("position", "rmse_m"), ("blockage", "f1_now")
        return [scores.value(*each, "knn") for each in wanted], "by cell" in " ".join(scores.notes)

    assert figures(hold, road) == (figures(knn, road)[0], False)
    assert figures(hold, later) == (pytest.approx(figures(knn, later)[0], abs=0.15), True)


def test_knn_votes_on_the_last_fix(tmp_path):
    """As in the challenge's layout: windows of five frames with two fixes, then one label."""
    road = toy.road(drives=100)
    step = (road.frame - 1) % 5
    windows = replace(
        road,
        drive=(road.frame - 1) // 5,
        gnss_deg=np.where(step[:, None] < 2, toy.degrees(road.position_m), np.nan),
        best_beam=np.where(step == 4, road.best_beam, -1),
        power_db=None,
    )
    model = beamsight.train(windows, tmp_path, method="knn", test_fraction=0.25)
    scores = beamsight.evaluate(model, windows)
    assert scores.value("beam", "dba") > 0.85 > 0.5 > scores.value("beam", "dba", "hold")


def in_format_1(road, folder):
    """As version 0.2.0 wrote it: a hash of each sweep and fix, and a row for each frame."""
    split = beamsight.train(road, folder, method="knn").split
    used = road.select(np.isin(road.drive, split.train + split.validation))
    rows = [*np.round(used.power_db / 1e-2), *np.round(used.gnss_deg / 1e-8)]
    digests = (blake2b(row.astype("<i8"), digest_size=8).digest() for row in rows)
    seen = [int.from_bytes(digest, "little") for digest in digests]
    parts = split.model_dump(include={"unit", "train", "validation", "test"})
    (folder / "split.json").write_text(json.dumps(parts | {"seen": seen}))
    card = json.loads((folder / "model.json").read_text()) | {"format_version": 1}
    del card["checksums"], card["blockage_horizons"]
    (folder / "model.json").write_text(json.dumps(card))
    return folder


def test_a_model_of_format_1_knows_its_drives_through_rounding_too(tmp_path):
    road = replace(ROAD, gnss_deg=toy.degrees(ROAD.position_m).round(5))
    model = in_format_1(road, tmp_path)
    for copy in (road, replace(road, power_db=road.power_db.round(1))):
        assert beamsight.evaluate(model, copy).held_out == (3, 7, 11)
    assert beamsight.evaluate(model, replace(road, drive=13 - road.drive)).held_out == (2, 6, 10)
    assert not beamsight.evaluate(model, toy.road(seed=1)).left_out


def labelled_at_the_end():
    """Only each drive's last frame has a label."""
    return replace(ROAD, blocked=np.where(ROAD.frame % 30 == 0, ROAD.drive % 3 == 0, np.nan))


def blocked_every_third_frame():
    return replace(ROAD, blocked=1.0 * (ROAD.frame % 3 == 0))


@pytest.mark.parametrize(
    ("road", "method", "settings"),
    [(labelled_at_the_end(), "hold", {}), (blocked_every_third_frame(), "fusion", {"steps": 2})],
)
def test_a_horizon_that_lacks_a_class_is_not_learnt_answered_or_scored(
    tmp_path, road, method, settings
):
    assert np.isnan(Labelled.by_rule(road, DATASET).blocked_within[:, 1:]).all()
    model = beamsight.train(road, tmp_path, method=method, settings=settings)
    assert list(beamsight.predict(model, road).filter(like="blocked")) == ["blocked_prob"]
    live = beamsight.Tracker.load(tmp_path).step(next(road.frames())[1])["car-0"]
    assert (live.blocked_prob is None, live.blocked_within_5_prob) == (False, None)
    for data in (road, toy.road(seed=1)):
        table = beamsight.evaluate(model, data).tables["blockage"]
        assert list(table.positives) == ["f1_now"]
        assert table.scores["knn"]["f1_within_5"].value is None


def test_test_drives_that_are_never_blocked_give_no_blockage_score(tmp_path):
    road = replace(ROAD, blocked=np.where(ROAD.drive % 4 == 3, 0, ROAD.blocked))
    assert Labelled.by_rule(road.select(road.drive == 3), DATASET).blocked_within is None
    scores = beamsight.evaluate(beamsight.train(road, tmp_path, method="hold"), road)
    assert "blockage" not in scores.tables
    assert "Blockage within 1, 5, 10 frames is not scored: it has one class here." in scores.notes


def weaker_site(apart_deg):
    other = toy.road(seed=1)
    moved = {name: getattr(other, name) + apart_deg for name in ("origin_deg", "gnss_deg")}
    return replace(other, power_db=other.power_db - 8, blocked=None, **moved), other.blocked


@pytest.mark.parametrize("apart_deg", [0.01, 0])
def test_another_site_or_gain_is_labelled_by_its_own_powers(tmp_path, apart_deg):
    model = beamsight.train(replace(ROAD, blocked=None), tmp_path, method="hold")
    other, blocked = weaker_site(apart_deg)
    table = beamsight.evaluate(model, other).tables["blockage"]
    assert table.positives["f1_now"] == blocked.sum()
    assert "own powers" in table.basis
    assert "own powers" not in beamsight.evaluate(model, toy.road(seed=2)).tables["blockage"].basis


def test_sites_that_are_trained_together_each_have_their_power_map(tmp_path):
    other, blocked = weaker_site(0.01)
    model = beamsight.train([replace(ROAD, blocked=None), other], tmp_path, method="hold")
    np.testing.assert_array_equal(model.card.blockage_rule.blocked(other), blocked)
    np.testing.assert_array_equal(model.card.blockage_rule.blocked(ROAD), ROAD.blocked)


def test_the_percentile_rule_keeps_its_share_at_another_site():
    rule = BlockageRule.fit(ROAD, BlockageSettings(rule="percentile", percentile=12.5))
    other, _ = weaker_site(0.01)
    assert rule.refitted(other).blocked(other).mean() == pytest.approx(0.125, abs=0.005)


class Oracle(Estimator):
    """Right in every frame, which it knows by the fix; but silent where the fix is north."""

    def step(self, seen, state):
        rows = (seen.gnss_m[:, None] == ROAD.gnss_m).all(axis=-1).argmax(axis=1)
        answers = {
            "position_m": ROAD.position_m,
            "beam_scores": ROAD.power_db,
            "blocked_prob": 0.4 * ROAD.blocked[:, None],
        }
        is_silent = seen.gnss_m[:, 1:] > 0
        return Estimates(
            **{k: np.where(is_silent, np.nan, x[rows]) for k, x in answers.items()}
        ), {}


def test_rows_with_no_answer_are_misses_and_a_threshold_may_be_given(tmp_path):
    card = beamsight.train(ROAD, tmp_path, method="hold").card
    test, silent = Labelled.by_rule(ROAD, DATASET), ROAD.gnss_m[:, 1] > 0
    scorer = Scorer({"oracle": Oracle()}, test, card, thresholds={"oracle": (0.3, 0.5, 0.5)})
    tables = scorer.tables(("gnss",))
    assert [table.unanswered for table in tables.values()] == [{"oracle": silent.sum()}] * 3
    scores = {m: s.value for table in tables.values() for m, s in table.scores["oracle"].items()}
    for metric in ("top1", "top5", "dba", "within_1_db", "placed", "accuracy_now"):
        assert scores[metric] == pytest.approx(1 - silent.mean())
    span_m = np.hypot(ROAD.position_m[:, 0].max(), np.ptp(ROAD.position_m[:, 1]))
    assert scores["mean_m"] == pytest.approx(silent.mean() * span_m)
    assert scorer.trace(("gnss",))["error_m"].mean() == pytest.approx(scores["mean_m"])


@pytest.mark.parametrize(
    ("folder", "metric"),
    [("future-1", "f1_now"), ("future-5", "f1_within_5"), ("future-10", "f1_within_10")],
)
def test_each_horizon_of_the_real_blockage_task_trains_and_scores(
    real_data, tmp_path, folder, metric
):
    shutil.unpack_archive(real_data / "scenario17-task.zip", tmp_path)
    task = beamsight.load(tmp_path / "scenario17-task" / folder)
    task = task.select(task.drive % (1 + len(set(task.drive)) // 600) == 0)  # Enough, and quick.
    model = beamsight.train(task, tmp_path / "model", method="knn")
    scores = beamsight.evaluate(model, task)
    table = scores.tables["blockage"]
    assert scores.held_out == model.split.test
    assert 0 < table.positives[metric] < len(set(task.drive[np.isin(task.block, scores.held_out)]))
    assert all(0 < table.scores[method][metric].value < 1 for method in ("hold", "knn"))
