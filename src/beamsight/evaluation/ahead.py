"""Scores of the velocity and of the answers for later frames, beside two plain forecasts."""

import numpy as np

from beamsight.evaluation import metrics
from beamsight.evaluation.tables import Scorer, ScoreTable, Sensors
from beamsight.methods.estimator import FRAMES_AHEAD
from beamsight.recording.recording import NO_BEAM, Recording

TREND_FRAMES = 4
SCORED_AHEAD = (1, 3, FRAMES_AHEAD)
BASIS = (
    "Hold keeps the model's answer for frame t; constant velocity moves it on as it has moved over "
    f"the last {TREND_FRAMES} frames. "
    "Frames whose horizon passes the end of the drive are not scored."
)


def ahead_tables(scorer: Scorer, sensors: Sensors) -> dict[str, ScoreTable]:
    later = _later_rows(scorer.recording)
    rows = scorer.counted & (later[:, -1] >= 0)
    if not rows.any():
        return {}
    tables = {
        "position_ahead": _position(scorer, scorer.placing(sensors), rows, later[rows]),
        "beam_ahead": _beam(scorer, sensors, rows, later[rows]),
    }
    return {name: table for name, table in tables.items() if table}


def _position(
    scorer: Scorer, sensors: Sensors, rows: np.ndarray, later: np.ndarray
) -> ScoreTable | None:
    recording = scorer.recording
    if not sensors or recording.position_m is None:
        return None
    own, true_m = scorer.own(sensors), recording.position_m[:, :2]
    if own.position_ahead_m is None or own.position_m is None:
        return None
    plain = _plain_forecasts(own.position_m[:, :2], recording)
    velocities = {scorer.card.method: own.velocity_mps}
    if own.velocity_mps is not None and recording.usual_step_s:
        velocities |= {n: (m[:, 1] - m[:, 0]) / recording.usual_step_s for n, m in plain.items()}
    measured = {}
    for method, ahead_m in ({scorer.card.method: own.position_ahead_m} | plain).items():
        scores = {
            f"mean_in_{n}_m": metrics.mean(
                metrics.errors(ahead_m[rows, n - 1], true_m[later[:, n - 1]])
            )
            for n in SCORED_AHEAD
        }
        if (velocity_mps := velocities.get(method)) is not None and recording.time_s is not None:
            step_s = recording.time_s[later[:, 0]] - recording.time_s[rows]
            moved_m = true_m[later[:, 0]] - true_m[rows]
            true_mps = moved_m / np.where(step_s > 0, step_s, np.nan)[:, None]
            error_mps = metrics.errors(velocity_mps[rows], true_mps)
            scores["velocity_error_mps"] = metrics.mean(error_mps)
        measured[method] = scores
    basis = f"Horizontal, against the {recording.position_reference}. {BASIS}"
    return scorer.scored("Position ahead", sensors, basis, rows, measured)


def _beam(
    scorer: Scorer, sensors: Sensors, rows: np.ndarray, later: np.ndarray
) -> ScoreTable | None:
    recording, own = scorer.recording, scorer.own(sensors)
    if own.beams_ahead is None or own.beam_scores is None or recording.best_beam is None:
        return None
    first = metrics.guesses(own.beam_scores)[:, :1]
    plain = _plain_forecasts(np.where(first == NO_BEAM, np.nan, first), recording)
    measured: dict[str, dict[str, metrics.Metric]] = {}
    for method, ahead in ({scorer.card.method: own.beams_ahead[..., None]} | plain).items():
        nearest = ahead[rows, :, 0].round().clip(0, recording.num_beams - 1)
        beams = np.nan_to_num(nearest, nan=NO_BEAM).astype(int)
        scores = measured[method] = {}
        for n in SCORED_AHEAD:
            beam, then = beams[:, n - 1], later[:, n - 1]
            best = recording.best_beam[then]
            scores[f"top1_in_{n}"] = metrics.mean(np.where(best == NO_BEAM, np.nan, beam == best))
            if recording.power_db is not None:
                loss_db = metrics.power_loss_db(beam, recording.power_db[then])
                scores[f"power_loss_in_{n}_db"] = metrics.mean(loss_db)
    return scorer.scored("Beam ahead", sensors, BASIS, rows, measured)


def _plain_forecasts(answer: np.ndarray, recording: Recording) -> dict[str, np.ndarray]:
    """(row, frames ahead, size) from (row, size)."""
    earlier, span = np.arange(len(recording)), np.zeros(len(recording))
    for _ in range(TREND_FRAMES):
        before = recording.previous_row[earlier]
        earlier, span = np.where(before < 0, earlier, before), span + (before >= 0)
    speed = np.nan_to_num(answer - answer[earlier]) / np.maximum(span, 1)[:, None]
    moved = np.arange(1, FRAMES_AHEAD + 1)[:, None] * speed[:, None]
    return {"constant velocity": answer[:, None] + moved, "hold": answer[:, None] + 0 * moved}


def _later_rows(recording: Recording) -> np.ndarray:
    """(row, frames ahead) the rows that follow in its track, or -1."""
    later = np.full((len(recording), FRAMES_AHEAD), -1)
    for track in recording.tracks:
        for frames in range(1, FRAMES_AHEAD + 1):
            later[track[:-frames], frames - 1] = track[frames:]
    return later
