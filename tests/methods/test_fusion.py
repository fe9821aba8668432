from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from safetensors.torch import load_file

import beamsight
from beamsight.methods.fusion import losses
from beamsight.methods.fusion.estimator import Fusion
from beamsight.methods.fusion.recipe import FusionRecipe
from beamsight.methods.fusion.sequence import recur
from beamsight.methods.fusion.settings import FusionSettings, Trust
from beamsight.methods.replay import replay
from beamsight.recording.labels import BlockageRule, Labelled
from beamsight.runtime.network import OnnxGraph
from beamsight.training.loop import fit, seeded
from beamsight.workflows.site_fitting import fitted_site

FRESH = toy.road(drives=20, seed=3)


def recipe_for(road, sensors=("gnss", "sweep"), **settings):
    data = Labelled.by_rule(road, BlockageRule(kind="dataset", description=""))
    settings = FusionSettings(**settings)
    fitted = fitted_site(data, data, sensors, settings, seed=0)
    return FusionRecipe(data, data, sensors, settings, fitted.site, fitted.tasks)


def outputs_of(recipe):
    batch = next(recipe.validation_batches())
    with torch.no_grad():
        return recipe.network.eval()(batch, recipe.network.initial_state(len(batch["clock"])))[0]


def test_it_beats_both_baselines_on_every_task(toy_model):
    scores = beamsight.evaluate(toy_model, FRESH)
    for baseline in ("hold", "knn"):
        assert scores.value("beam", "top1") > scores.value("beam", "top1", baseline) + 0.1
        assert scores.value("position", "rmse_m") < scores.value("position", "rmse_m", baseline)
        assert scores.value("blockage", "f1_now") > scores.value("blockage", "f1_now", baseline)


@pytest.mark.parametrize("sensors", ["gnss,sweep", "gnss", "sweep"])
def test_the_radius_holds_the_error_with_any_sensors(toy_model, sensors):
    scores = beamsight.evaluate(toy_model, FRESH, sensors=sensors)
    assert scores.value("position", "within_radius95") > 0.85
    assert scores.value("position", "median_radius95_m") < 8


def test_blockage_grows_with_the_horizon(toy_model):
    probabilities = beamsight.predict(toy_model, FRESH).filter(like="blocked").to_numpy()
    assert (np.diff(probabilities, axis=1, prepend=0, append=1) >= 0).all()


def test_the_exported_step_equals_the_network_on_whole_drives(toy_model, toy_road):
    training = toy_road.select(np.isin(toy_road.drive, toy_model.split.train))
    recipe = recipe_for(training, **toy_model.card.settings)
    recipe.network.load_state_dict(load_file(toy_model.folder / "weights.safetensors"))
    outputs = outputs_of(recipe)

    graph = OnnxGraph(toy_model.folder)
    trusting = Fusion(recipe.site, toy_model.front_ends, graph, graph.input_shapes, Trust())
    stepped, rows = replay(trusting, training, recipe.sensors), np.concatenate(training.tracks)
    outputs["blocked_prob"] = outputs["blocked_prob"].cummax(-1).values
    for name in ("position_m", "radius95_m", "beam_scores", "blocked_prob"):
        given = getattr(stepped, name)[rows]
        whole = outputs[name].numpy().reshape(given.shape)
        if name == "position_m":  # The toy road has no heights.
            given, whole = given[:, :2], whole[:, :2]
        np.testing.assert_allclose(given, whole, atol=2e-3, rtol=1e-3)


def test_before_training_the_network_changes_nothing():
    recipe = recipe_for(toy.road(drives=4), width=16)
    batch, outputs = next(recipe.validation_batches()), outputs_of(recipe)
    for name in ("position_m", "radius95_m", "beam_scores", "blocked_logit"):
        torch.testing.assert_close(outputs[name], batch[f"plain.{name}"])


def test_the_seed_decides_the_weights(checkpoint):
    def weights(seed):
        with seeded(seed):
            recipe = recipe_for(toy.road(), steps=4, width=16)
            fit(recipe, lambda _: {}, dict, checkpoint)
        return torch.cat([tensor.flatten() for tensor in recipe.network.state_dict().values()])

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


@pytest.mark.parametrize(
    ("missing", "sensors", "expected"),
    [
        (("power_db", "blocked", "time_s"), ("gnss", "sweep"), {"position_m", "beam_scores"}),
        (("gnss_deg", "position_m"), ("sweep",), {"beam_scores", "blocked_prob"}),
        (("power_db", "best_beam", "blocked"), ("gnss",), {"position_m"}),
    ],
)
def test_it_trains_whichever_heads_have_labels(missing, sensors, expected, checkpoint):
    recipe = recipe_for(replace(toy.road(), **dict.fromkeys(missing)), sensors, steps=2, width=16)
    assert np.isfinite(fit(recipe, lambda _: {}, dict, checkpoint)[0]["validation_loss"])
    assert set(outputs_of(recipe)) & {"position_m", "beam_scores", "blocked_prob"} == expected


@pytest.mark.parametrize("method", ["fusion", "kalman"])
def test_with_no_better_reference_it_follows_the_fix_and_its_error_is_stated(method, tmp_path):
    road = toy.with_gnss_as_reference(toy.road())
    settings = {"gnss_error95_m": 4} | ({"steps": 20} if method == "fusion" else {})
    model = beamsight.train(road, tmp_path, method=method, settings=settings)
    has_fix = (road.frame - 1) % 30 < 20
    lost = replace(road, gnss_deg=np.where(has_fix[:, None], road.gnss_deg, np.nan))
    table = beamsight.predict(model, lost)
    # The filter smooths the fixes a little, and adds its own small error to the stated one.
    apart_m = table[["east_m", "north_m"]] - road.gnss_m
    assert np.abs(apart_m[has_fix]).max(axis=None) < 0.2
    assert table["radius95_m"][has_fix].between(4, 4.2).all()
    assert (table["radius95_m"][~has_fix] > 4).all()


@pytest.mark.parametrize("frames", [1, 2, 7, 16])
def test_the_parallel_recurrence_equals_a_loop(frames):
    keep, add = torch.rand(2, 3, frames, 2, generator=torch.Generator().manual_seed(0))
    value = before = torch.ones(3, 2)
    for frame in range(frames):
        value = keep[:, frame] * value + add[:, frame]
    torch.testing.assert_close(recur(keep, add, before)[:, -1], value)


def test_the_beam_label_is_the_softened_sweep_and_skips_nan():
    # One softness below the best, the second beam gets 1 / (1 + e) of the label.
    scores = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log()
    power_db = torch.tensor([[-10.0, -10.5, torch.nan], [torch.nan] * 3])
    loss = losses.beam_loss(scores, torch.tensor([0, -1]), power_db, softness_db=0.5)
    assert loss.item() == pytest.approx(np.log(2) * (1 + 1 / (1 + np.e)))
