"""`fusion` is `kalman` until its network has learnt something and is trusted."""

from copy import deepcopy

import csi_scenes
import numpy as np
import pytest
import torch

from beamsight.calibration.site import fit_site
from beamsight.methods.fusion.estimator import Fusion
from beamsight.methods.fusion.in_torch import stepped
from beamsight.methods.fusion.recipe import FusionRecipe
from beamsight.methods.fusion.settings import FusionSettings, Trust
from beamsight.methods.kalman import Kalman
from beamsight.methods.replay import replay
from beamsight.recording.labels import BlockageRule, BlockageSettings, Labelled

SENSORS = ("gnss", "sweep", "csi")
ANSWERS = ("position_m", "radius95_m", "beam_scores", "blocked_prob")


@pytest.fixture(scope="module")
def recipe():
    road, settings = csi_scenes.road_with_csi(drives=4, frames=20), FusionSettings()
    data = Labelled.by_rule(road, BlockageRule.fit(road, BlockageSettings()))
    site = fit_site(data, None, SENSORS, settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return FusionRecipe(data, data, SENSORS, settings, site, ("position", "beam", "blockage"))


def differing(recipe, network, trust):
    """The answers that are not `kalman`'s."""
    road = csi_scenes.road_with_csi(drives=2, frames=20, seed=5)
    fusion = Fusion(recipe.site, recipe.front_ends, *stepped(network, recipe.input_names), trust)
    own, plain = (replay(each, road, SENSORS) for each in (fusion, Kalman(recipe.site)))
    return {
        name
        for name in ANSWERS
        if not np.allclose(getattr(own, name), getattr(plain, name), rtol=0, atol=2e-3)
    }


def test_an_untrained_network_corrects_nothing(recipe):
    assert not differing(recipe, recipe.network, Trust())


@pytest.mark.parametrize(
    ("trusted", "changed"),
    [
        ({}, set()),
        ({"beam": 1}, {"beam_scores"}),
        ({"blockage": 1}, {"blocked_prob"}),
        ({"position": (1,) * 4}, {"position_m", "radius95_m"}),
    ],
)
def test_only_a_correction_that_is_trusted_is_applied(recipe, trusted, changed):
    network, random = deepcopy(recipe.network), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=random)
    none = {"beam": 0, "blockage": 0, "position": (0,) * 4}
    assert differing(recipe, network, Trust(**none | trusted)) == changed
