"""The beam filter, on a lobe that turns at a known rate."""

import numpy as np
import pytest
from link_scenes import STEP_S

from beamsight.sensors.observations import Observations
from beamsight.tracking.codebook import Codebook
from beamsight.tracking.pipeline import Pipeline
from beamsight.tracking.site import GnssErrors, Site

BEAMS = np.arange(64)
UNCALIBRATED = Site(gnss=GnssErrors(bias_m=0.0), codebook=Codebook.usual(64))


def followed(direction, measured, steps_s=STEP_S):
    """The aim for each frame. `measured(frame, aim)` gives the beams to read, or None for only
    the best one's number."""
    pipeline, random = Pipeline(UNCALIBRATED), np.random.default_rng(0)
    state, aims = pipeline.initial_state(1), []
    power_db, best = np.full((1, 64), np.nan), np.array([-1])
    for frame, step_s in enumerate(np.broadcast_to(steps_s, len(direction))):
        seen = Observations(
            step_s=np.array([step_s if frame else np.nan]),
            step_frames=np.array([float(frame > 0)]),
            last_power_db=power_db,
            last_best_beam=best,
        )
        beams = pipeline.step(seen, state).beams
        assert beams.probability.sum() == pytest.approx(1)
        aims.append(beams.aim[0])
        lobe = np.exp(-(((BEAMS - direction[frame]) / 3.5) ** 2) / 2)
        sweep_db = 10 * np.log10(1 + 2 * lobe) - 60 + random.normal(0, 0.05, 64)
        read = measured(frame, aims[-1]["direction"])
        power_db = np.where(np.isin(BEAMS, [] if read is None else read), sweep_db, np.nan)[None]
        best = np.array([sweep_db.argmax() if read is None else -1])
    return np.array(aims)


def four_probes(frame, aim):
    return np.round(aim) + np.array([-6, -2, 2, 6]) if frame else BEAMS


@pytest.mark.parametrize("rate", [-14.0, 0.0, 14.0])
@pytest.mark.parametrize(
    "measured", [lambda *_: BEAMS, four_probes, lambda *_: None], ids=["sweeps", "probes", "best"]
)
def test_it_follows_a_turning_lobe_and_does_not_lag(measured, rate):
    direction = 31.5 + rate * STEP_S * np.arange(-15, 15)
    aims = followed(direction, measured)[8:]
    assert np.abs(aims["direction"] - direction[8:]).mean() < 0.7
    assert aims["rate"].mean() == pytest.approx(rate, abs=3)


def test_with_no_readings_it_goes_on_turning_and_grows_less_sure():
    direction = 15 + 12 * STEP_S * np.arange(20)
    aims = followed(direction, lambda frame, _: BEAMS if frame < 14 else [])
    assert aims["direction"][-1] == pytest.approx(direction[-1], abs=3)
    assert (np.diff(aims["deviation"][14:]) > 0).all()


def test_it_finds_a_lobe_that_has_jumped():
    direction = np.repeat([12.0, 50.0], 15)
    assert followed(direction, lambda *_: BEAMS)["direction"][20:] == pytest.approx(50, abs=1)


def test_repeated_time_stamps_do_no_harm():
    steps_s = np.resize([0.2, 0.0], 30)
    direction = 10 + 12 * np.cumsum(steps_s)
    aims = followed(direction, lambda *_: BEAMS, steps_s)
    assert np.abs(aims["direction"] - direction)[8:].max() < 1.5
