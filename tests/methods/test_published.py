"""The papers' networks: their sizes as printed, and their losses against sums done by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

import beamsight
from beamsight.methods.published import beam_transformer, csi_vision, resnet
from beamsight.methods.published.layers import squared_error_m2
from beamsight.methods.published.settings import BeamTransformerSettings, CsiVisionSettings
from beamsight.recording.labels import BlockageRule, Labelled
from beamsight.sensors.published import RangeAngleFrontEnd
from beamsight.training.loop import fit, seeded

PLACES_M = np.random.default_rng(0).normal(size=(10, 3))


def network_of(has_csi, has_camera):
    backbone = resnet.ResNet18() if has_camera else None
    return csi_vision.CsiVisionNetwork((16, 8) if has_csi else None, backbone, PLACES_M).eval()


def transformer_recipe(**settings):
    rule = BlockageRule(kind="dataset", description="")
    road = toy.road(drives=2)
    # What is learnt from the one is wrong for the other, so validation gets worse.
    parts = (
        Labelled.by_rule(r, rule)
        for r in (road, replace(road, position_m=road.position_m * [1, -1, 1]))
    )
    return beam_transformer.BeamTransformerRecipe(
        *parts, ["sweep"], BeamTransformerSettings(**settings)
    )


@pytest.mark.parametrize(
    ("has_csi", "has_camera", "count"),
    [(True, True, 11_264_611), (True, False, 152_963), (False, True, 11_211_219)],
)
def test_parameter_counts_are_those_of_table_iii(has_csi, has_camera, count):
    assert sum(each.numel() for each in network_of(has_csi, has_camera).parameters()) == count


@pytest.mark.parametrize("has_csi", [True, False])
def test_the_vision_models_take_1_82_g_multiply_adds(has_csi):
    features = {
        "image": torch.zeros(1, 224, 224, 3),
        "csi_matrix": torch.ones(1, 1, 257),
        "scene": torch.zeros(1, 1, dtype=torch.long),
    }
    with FlopCounterMode(display=False) as counter:
        network_of(has_csi, True)(features, {})
    assert counter.get_total_flops() / 2 == pytest.approx(1.82e9, rel=0.005)


def test_the_fused_model_sees_only_the_amplitude():
    parts = torch.randn(4, 128, 2, generator=torch.Generator().manual_seed(0))
    plain, turned = (
        torch.nn.functional.pad(values.flatten(1), (1, 0), value=1.0)
        for values in (parts, parts.flip(-1) * torch.tensor([-1, 1]))
    )
    fused, alone = (network_of(True, camera).encoders["csi"] for camera in (True, False))
    torch.testing.assert_close(fused(plain), fused(turned))
    assert not torch.allclose(alone(plain), alone(turned))


def test_localization_loss():
    labels_m = torch.tensor([[3.0, 4.0, 0.0], [1.0, 2.0, 2.0], [torch.nan] * 3])
    assert squared_error_m2(torch.zeros(3, 3), labels_m).item() == pytest.approx((25 + 9) / 2)


def test_contrastive_loss_runs_from_csi_to_image():
    csi, vision = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[1.0, 0], [0.6, 0.8]])
    # Similarities over a temperature of 0.5 are (2, 1.2) and (0, 1.6).
    expected = (math.log(1 + math.exp(-0.8)) + math.log(1 + math.exp(-1.6))) / 2
    assert csi_vision.contrastive_loss(csi, vision, 0.5).item() == pytest.approx(expected)
    assert CsiVisionSettings().temperature == 0.07


def test_uncertainty_weighting():
    total = csi_vision.weighted_total(torch.tensor([8.0, 3.0]), torch.tensor([4.0, 0.5]).log())
    assert total.item() == pytest.approx(8 / 8 + 3 / 1 + math.log(2) / 2)


def test_beam_loss_skips_frames_without_a_label():
    logits = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8], [0.9, 0.05, 0.05]]).log()
    loss = beam_transformer.beam_loss(logits, torch.tensor([1, 2, -1]))
    assert loss.item() == pytest.approx(-(math.log(0.25) + math.log(0.8)) / 2)


def test_blockage_loss_weighs_the_blocked_class_up():
    logit, blocked = torch.tensor([0.5, 0.2, 0.9]).logit(), torch.tensor([1, 0, torch.nan])
    loss = beam_transformer.blockage_loss(logit, blocked, positive_weight=4)
    assert loss.item() == pytest.approx(-(4 * math.log(0.5) + math.log(0.8)) / 2)


def test_the_multi_task_loss_is_the_weighted_sum():
    recipe = transformer_recipe(blockage_weight=2, pose_weight=3)
    labels = {
        "label.best_beam": torch.tensor([[7.0]]),
        "label.blocked_within": torch.ones(1, 1, 3),
        "label.position_m": torch.tensor([[[3.0, 4.0, torch.nan]]]),
    }
    sizes = {"beam_scores": 64, "blocked_logit": 1, "position_m": 2}
    loss = recipe.losses(labels, {name: torch.zeros(1, 1, n) for name, n in sizes.items()})["loss"]
    variance_m2 = toy.road(drives=2).position_m[:, :2].var(axis=0).sum()
    # Four frames in thirty are blocked.
    expected = math.log(64) + 2 * (26 / 4) * math.log(2) + 3 * 25 / variance_m2
    assert loss.item() == pytest.approx(expected, rel=0.01)


def test_the_weights_of_the_best_validation_epoch_are_kept(checkpoint):
    with seeded(0):
        recipe = transformer_recipe(epochs=8)
        losses = [epoch["validation_loss"] for epoch in fit(recipe, lambda _: {}, dict, checkpoint)]
    (batch,) = recipe.validation_batches()
    assert min(losses) < losses[-1]
    assert recipe.losses(batch, recipe.run(batch))["loss"].item() == pytest.approx(min(losses))


def test_the_learning_rate_halves_every_ten_epochs(small_street):
    data = Labelled.by_rule(small_street.select(small_street.drive == 1), None)
    setup = csi_vision.RegressionRecipe(data, data, ["csi"], CsiVisionSettings()).optimizers()
    rates = []
    for _ in range(50):
        rates.append(setup["optimizer"].param_groups[0]["lr"])
        setup["optimizer"].step()
        setup["lr_scheduler"].step()
    assert rates == pytest.approx(np.repeat([1e-3, 5e-4, 2.5e-4, 1.25e-4, 6.25e-5], 10))


def test_the_range_angle_map_is_that_of_the_two_ffts():
    cube = np.random.default_rng(0).normal(size=(4, 16, 20)).astype(np.float32).view(np.complex64)
    spectrum = np.fft.fftshift(np.fft.fft(np.fft.fft(cube, axis=1), 64, axis=0), axes=0)
    level = np.log(np.sum(np.abs(spectrum) ** 2, axis=2)).T
    expected = (level - level.mean()) / level.std()
    np.testing.assert_allclose(RangeAngleFrontEnd(num_samples=16).encode(cube), expected, atol=1e-3)


def test_without_the_hub_training_says_how_to_supply_weights(small_street, tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(beamsight.BeamsightError, match=r"cannot fetch .* --set backbone=FILE"):
        beamsight.train(small_street, tmp_path / "model", method="vision-only")
    assert not list(tmp_path.iterdir())


def test_a_file_of_other_weights_is_refused(toy_model):
    with pytest.raises(beamsight.BeamsightError, match="not ResNet-18 weights"):
        resnet.pretrained(str(toy_model.folder / "weights.safetensors"))


def test_the_fused_model_needs_both_of_its_sensors(small_street, tmp_path):
    with pytest.raises(beamsight.BeamsightError, match="has no camera input"):
        beamsight.train(replace(small_street, camera=None), tmp_path, method="csi-vision")
    with pytest.raises(beamsight.BeamsightError, match="needs csi and camera"):
        beamsight.train(small_street, tmp_path, method="csi-vision", sensors="csi")


def test_loading_rescales_the_backbone_and_keeps_its_output(tmp_path):
    with seeded(0):
        large, image = resnet.ResNet18(), 255 * torch.rand(4, 32, 32, 3)
    with torch.no_grad():
        large.layer2[0].conv1.weight *= 30
        large(image)  # Gives the batch norms something to remember.
        save_file(large.state_dict(), tmp_path / "model.safetensors")
        loaded = resnet.pretrained(str(tmp_path))
        torch.testing.assert_close(loaded.eval()(image), large.eval()(image), atol=1e-4, rtol=1e-3)
    assert loaded.layer2[0].conv1.weight.std().item() == pytest.approx((2 / (9 * 128)) ** 0.5)


def test_the_point_encoder_trains_what_it_runs():
    with seeded(0):
        encoder, points = beam_transformer._PointNet(), torch.randn(3, 200, 3)
    torch.testing.assert_close(encoder.train()(points), encoder.eval()(points), atol=0.02, rtol=0)
