"""Which track is the connected vehicle, where only its beams can tell."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from beamsight.calibration.beam_map import OUTLIER_BEAMS, fit_beam_map
from beamsight.methods.kalman import Kalman
from beamsight.methods.replay import replay
from beamsight.recording.recording import Recording
from beamsight.tracking.aiming import Curve, direction_at
from beamsight.tracking.scene import CONFIRMED
from beamsight.tracking.site import Site
from beamsight.tracking.street import View

ROUNDS = 3
FEWEST_FRAMES = 5


def places_by_beams(
    training: Recording, site: Site, direction: Float[np.ndarray, " row"]
) -> Float[np.ndarray, "row 2"] | None:
    """Each row's position, NaN where no track fits; None if the tracks explain no beams.

    A track starts as the vehicle's if it moves in step with the direction, and for much of the
    pass. Then the map from place to direction and the choice of tracks are fitted in turns.
    """
    pairs = _pairs(training, site).assign(direction=lambda table: direction[table["row"]]).dropna()
    if pairs.empty:
        return None
    by_pair = pairs.groupby(["link", "track"])
    pair = by_pair.ngroup().to_numpy()
    score = np.array([_in_step(table) for _, table in by_pair])[pair]
    for _ in range(ROUNDS):
        places_m = _chosen(training, pairs, score)
        if (beam_map := fit_beam_map(training, places_m, direction, site.is_located)) is None:
            return None
        ahead_m = pairs[["east_m", "north_m"]].to_numpy() - beam_map.origin_m
        ahead_m += beam_map.lead_s * pairs[["east_mps", "north_mps"]].to_numpy()
        curve = Curve.of(beam_map)
        expected = [direction_at(rad, curve)[0] for rad in np.arctan2(*ahead_m.T[::-1])]
        fits = 1 / (1 + ((pairs["direction"].to_numpy() - expected) / OUTLIER_BEAMS) ** 2) - 0.5
        # A track that stands still fits for as long as the direction does, and says nothing.
        score = (np.bincount(pair, fits) * by_pair["direction"].std().fillna(0).to_numpy())[pair]
    return _chosen(training, pairs, score)


def _pairs(training: Recording, site: Site) -> pd.DataFrame:
    """Each row with every track of its frame."""
    tables = [np.zeros((0, 6))]

    def note(row: int, view: View, _: np.ndarray) -> None:
        tracks = view.tracks
        table = np.column_stack(
            [np.full(len(tracks), training.instant[row]), tracks.number, tracks.mean]
        )
        tables.append(table[(tracks.existence >= CONFIRMED) & (tracks.unseen_s == 0)])

    replay(Kalman(site), training, site.detectors, note)
    columns = ["instant", "track", "east_m", "north_m", "east_mps", "north_mps"]
    rows = {"row": np.arange(len(training)), "link": training.track_of_row}
    return pd.DataFrame(rows | {"instant": training.instant.astype(float)}).merge(
        pd.DataFrame(np.concatenate(tables), columns=columns)
    )


def _in_step(pair: pd.DataFrame) -> float:
    """The variation of the direction that the track's position explains, in sum over frames."""
    centred = pair[["east_m", "north_m", "direction"]].to_numpy()
    centred = centred - centred.mean(axis=0)
    if len(pair) < FEWEST_FRAMES or not centred[:, 2].any():
        return 0.0
    along_m = np.linalg.svd(centred[:, :2], full_matrices=False)[0][:, 0]
    explained = (along_m @ centred[:, 2]) ** 2
    return float(explained**3 / (centred[:, 2] @ centred[:, 2]) ** 2)


def _chosen(training: Recording, pairs: pd.DataFrame, score: np.ndarray) -> np.ndarray:
    """The best track of each row, if it is at least half as good as the best of its link."""
    scored = pairs.assign(score=score)
    scored = scored[(score > 0) & (score >= scored.groupby("link")["score"].transform("max") / 2)]
    best = scored.sort_values("score").drop_duplicates("row", keep="last")
    places_m = np.full((len(training), 2), np.nan)
    places_m[best["row"]] = best[["east_m", "north_m"]]
    return places_m
