"""The plain baselines, `hold` and `knn`. Both rest on a table of the training frames."""

from collections.abc import Callable, Collection

import numpy as np

from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.methods.nearest_csi import csi_keys, nearest_rows
from beamsight.recording.labels import HORIZONS_FRAMES, Labelled
from beamsight.recording.recording import NO_BEAM, peak_db
from beamsight.sensors.observations import Observations, in_batches, observe_rows

Table = dict[str, np.ndarray]
"""A row a training frame: "key.<sensor>" to look it up by, and whichever labels it has."""


def tabulate(training: Labelled, sensors: Collection[str]) -> Table:
    recording = training.recording
    seen = observe_rows(recording, np.arange(len(recording)), {"gnss", "sweep"} & set(sensors))
    table = {f"key.{name}": key for name, key in _keys(seen).items()}
    if "csi" in sensors:
        batches = in_batches(np.arange(len(recording)), recording, len(recording))
        matrices = (observe_rows(recording, rows, {"csi"}).csi for rows in batches)
        keys = np.concatenate([csi_keys(csi) for csi in matrices if csi is not None])
        table["key.csi"] = keys.view(np.float32)
    labels = {
        "position_m": recording.position_m,
        "best_beam": recording.best_beam,
        "blocked_within": training.blocked_within,
    }
    table = {name: x[training.counted] for name, x in (table | labels).items() if x is not None}
    if "best_beam" in table:
        known = table["best_beam"][table["best_beam"] != NO_BEAM]
        table["beam_share"] = np.bincount(known, minlength=recording.num_beams) / max(len(known), 1)
    return table


def _keys(seen: Observations) -> dict[str, np.ndarray]:
    """Coordinates in which near frames are alike: metres; and beam, peak and mean power in dB."""
    keys = {} if seen.gnss_m is None else {"gnss": seen.gnss_m}
    if seen.last_best_beam is not None:
        key = np.full((len(seen), 3), np.nan)
        key[:, 0] = np.where(seen.last_best_beam == NO_BEAM, np.nan, seen.last_best_beam)
        if seen.last_power_db is not None:
            key[:, 1] = peak_db(seen.last_power_db)
            key[:, 2] = _mean(seen.last_power_db, axis=1)
        keys["sweep"] = key
    return keys


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of the known values, or NaN, without NumPy's warning."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count, count, np.nan)


class Hold:
    """Nothing changes: the last best beam, the last fix, and blocked if the last sweep was weak.

    Before any measurement it gives the commonest beams and the mean position of training.
    """

    def __init__(self, table: Table) -> None:
        self._first = {}
        if "position_m" in table:
            self._first["position_m"] = _mean(table["position_m"], axis=0)
        if "beam_share" in table:
            self._first["beam_scores"] = table["beam_share"]
        if "blocked_within" in table:
            self._first["blocked_prob"] = np.zeros(len(HORIZONS_FRAMES))
            power_db = table["key.sweep"][:, 1] if "key.sweep" in table else np.nan
            self._weak_db = [_best_threshold(power_db, y) for y in table["blocked_within"].T]

    def initial_state(self, num_links: int) -> State:
        return {name: np.tile(first, (num_links, 1)) for name, first in self._first.items()}

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        state = {name: held.copy() for name, held in state.items()}
        if "position_m" in state and seen.gnss_m is not None:
            np.copyto(state["position_m"][:, :2], seen.gnss_m, where=np.isfinite(seen.gnss_m))
        if "beam_scores" in state and seen.last_best_beam is not None:
            best = seen.last_best_beam[:, None]
            scores = -1e3 - np.abs(np.arange(state["beam_scores"].shape[1]) - best)
            if seen.last_power_db is not None:
                scores = np.fmax(scores, seen.last_power_db)
            np.copyto(state["beam_scores"], scores, where=best != NO_BEAM)
        if "blocked_prob" in state and seen.last_power_db is not None:
            power_db = peak_db(seen.last_power_db)[:, None]
            np.copyto(state["blocked_prob"], power_db <= self._weak_db, where=np.isfinite(power_db))
        return Estimates(**state), state


def _best_threshold(power_db: np.ndarray | float, blocked: np.ndarray) -> float:
    """The power at or below which calling the link blocked gives the best F1."""
    power_db = np.broadcast_to(power_db, blocked.shape)
    known = np.isfinite(power_db) & np.isfinite(blocked)
    order = np.argsort(power_db[known])
    hits = np.cumsum(blocked[known][order])
    if not hits.any():
        return -np.inf
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    return float(power_db[known][order][f1.argmax()])


class NearestNeighbours:
    """A vote among the sqrt(n) / 2 most alike of n training frames.

    Beam and position go by the GNSS fix where there is one, and blockage by the last sweep.
    With CSI, the one most alike frame gives the position where there is no fix; a frame later it
    gives beam and blockage too, where nothing else does.
    """

    def __init__(self, table: Table) -> None:
        from scipy.spatial import KDTree  # Slow to import, and only this baseline needs it.

        self._table = table
        self._prior = Hold(table)
        # A sliver of each vote goes to the beams beside it, to settle ties.
        beams = np.arange(len(table.get("beam_share", ())))
        self._slivers = 1 / (1 + 20 * np.abs(beams[:, None] - beams))
        self._trees = {}
        for sensor in ("gnss", "sweep"):
            key = table.get(f"key.{sensor}", np.empty((0, 0)))
            columns = np.isfinite(key).any(axis=0)
            rows = np.flatnonzero(np.isfinite(key[:, columns]).all(axis=1))
            if columns.any() and len(rows):
                self._trees[sensor] = (KDTree(key[rows][:, columns]), rows, columns)

    def initial_state(self, num_links: int) -> State:
        return {"csi_row": np.full(num_links, -1)} if "key.csi" in self._table else {}

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        answers = self._prior.initial_state(len(seen))
        found = {s: self._neighbours(s, key) for s, key in _keys(seen).items() if s in self._trees}
        if seen.csi is not None and "csi_row" in state:
            nearest = nearest_rows(csi_keys(seen.csi), self._table["key.csi"].view(np.complex64))
            found |= {"csi": _single(nearest), "last csi": _single(state["csi_row"])}
            state = {"csi_row": nearest}

        def by(*sensors: str) -> list[tuple[np.ndarray, np.ndarray]]:
            """A later sensor overwrites an earlier one."""
            return [found[sensor] for sensor in sensors if sensor in found]

        for links, rows in by("sweep", "csi", "gnss") if "position_m" in answers else ():
            _fill(answers["position_m"], links, _mean(self._table["position_m"][rows], axis=1))
        if "beam_scores" in answers:
            for links, rows in by("last csi", "sweep", "gnss"):
                answers["beam_scores"][links] = _votes(
                    self._table["best_beam"][rows], self._slivers
                )
        for links, rows in by("last csi", "gnss", "sweep") if "blocked_prob" in answers else ():
            _fill(
                answers["blocked_prob"], links, _mean(self._table["blocked_within"][rows], axis=1)
            )
        return Estimates(**answers), state

    def _neighbours(self, sensor: str, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links that have a key, and the (link, neighbour) rows of the table."""
        tree, rows, columns = self._trees[sensor]
        links = np.flatnonzero(np.isfinite(key[:, columns]).all(axis=1))
        ranks = list(range(1, max(1, round(np.sqrt(len(rows)) / 2)) + 1))
        return links, rows[tree.query(key[links][:, columns], k=ranks)[1]]


def _votes(best_beam: np.ndarray, slivers: np.ndarray) -> np.ndarray:
    """(link, beam) from each (link, neighbour). The last column gathers those with no beam."""
    counts = np.zeros((len(best_beam), len(slivers) + 1))
    np.add.at(counts, (np.arange(len(best_beam))[:, None], best_beam), 1)
    return (counts[:, :-1] @ slivers).round(9)  # Rounded, so that a tie is one in any batch.


def _single(row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_neighbours` gives them, from one row a link or -1."""
    return np.flatnonzero(row >= 0), row[row >= 0, None]


def _fill(answers: np.ndarray, links: np.ndarray, values: np.ndarray) -> None:
    answers[links] = np.where(np.isnan(values), answers[links], values)


BASELINES: dict[str, Callable[[Table], Estimator]] = {"hold": Hold, "knn": NearestNeighbours}
