"""The plain baselines, `hold` and `knn`. Both rest on a table of the training data."""

from collections.abc import Callable

import numpy as np

from beamsight.methods.baseline_table import Table, keys_of, known_mean
from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.methods.nearest_csi import csi_keys, nearest_rows
from beamsight.recording.recording import NO_BEAM, peak_db
from beamsight.sensors.observations import Observations

_BY_PRECEDENCE = {
    "position_m": ("last gnss", "sweep", "csi", "gnss"),
    "beam_scores": ("last gnss", "last csi", "sweep", "gnss"),
    "blocked_prob": ("last gnss", "last csi", "gnss", "sweep"),
}
"""For each answer of `knn`, the keys that it goes by. A later one overwrites an earlier one."""


class Hold(Estimator):
    """Nothing changes: the last best beam, the last fix, and blocked if the last sweep was weak.

    Before any measurement it gives the commonest beams and the mean position of training.
    """

    def __init__(self, table: Table) -> None:
        self._first = {}
        if "mean_position_m" in table:
            self._first["position_m"] = table["mean_position_m"]
        if "beam_share" in table:
            self._first["beam_scores"] = table["beam_share"]
        if "weak_db" in table:
            self._weak_db = table["weak_db"]
            self._first["blocked_prob"] = np.zeros(len(self._weak_db))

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
        return Estimates(details={}, **state), state


class NearestNeighbours(Estimator):
    """A vote among the sqrt(n) / 2 most alike of n labelled training frames, or their cells.

    Beam and position go by the GNSS fix where there is one, and blockage by the last sweep.
    With CSI, the one most alike frame gives the position where there is no fix; a frame later it
    gives beam and blockage too, where nothing else does. Failing all these, the last fix does.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._prior = Hold(table)
        # A sliver of each vote goes to the beams beside it, to settle ties.
        beams = np.arange(len(table.get("beam_share", ())))
        self._slivers = 1 / (1 + 20 * np.abs(beams[:, None] - beams))
        self._indexes = {
            (answer, key): _Index(table[f"key.{key}"], labelled, table.get("frames"))
            for answer, labelled in _labelled_rows(table).items()
            for key in ("gnss", "last gnss", "sweep")
            if f"key.{key}" in table
        }

    def initial_state(self, num_links: int) -> State:
        return {"csi_row": np.full(num_links, -1), "last_fix_m": np.full((num_links, 2), np.nan)}

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        answers, keys, by_csi = self._prior.initial_state(len(seen)), keys_of(seen), {}
        if seen.gnss_m is not None:
            keys["last gnss"] = np.where(np.isnan(seen.gnss_m), state["last_fix_m"], seen.gnss_m)
            state = state | {"last_fix_m": keys["last gnss"]}
        if seen.csi is not None and "key.csi" in self._table:
            nearest = nearest_rows(csi_keys(seen.csi), self._table["key.csi"].view(np.complex64))
            by_csi = {"csi": _single(nearest), "last csi": _single(state["csi_row"])}
            state = state | {"csi_row": nearest}
        for answer, values in answers.items():
            for key in _BY_PRECEDENCE[answer]:
                index = self._indexes.get((answer, key))
                if found := index.nearest(keys[key]) if index and key in keys else by_csi.get(key):
                    links, rows = found
                    voted = self._vote(answer, rows)
                    values[links] = np.where(np.isnan(voted), values[links], voted)
        return Estimates(details={}, **answers), state

    def _vote(self, answer: str, rows: np.ndarray) -> np.ndarray:
        """From the table's (link, neighbour) rows."""
        if answer != "beam_scores":
            label = "blocked_within" if answer == "blocked_prob" else answer
            return known_mean(self._table[label][rows], axis=1)
        if "beam_votes" in self._table:
            counts = self._table["beam_votes"][rows].sum(axis=1, dtype=float)
        else:
            beams = np.arange(len(self._slivers))
            counts = (self._table["best_beam"][rows][..., None] == beams).sum(axis=1)
        return (counts @ self._slivers).round(9)  # Rounded, so that a tie is one in any batch.


class _Index:
    """Finds neighbours among the rows of a table that have both a key and a label."""

    def __init__(self, key: np.ndarray, labelled: np.ndarray, frames: np.ndarray | None) -> None:
        from scipy.spatial import KDTree  # Slow to import, and only this baseline needs it.

        self._columns = np.isfinite(key).any(axis=0)
        has_key = np.isfinite(key[:, self._columns]).all(axis=1) & self._columns.any()
        self._rows = np.flatnonzero(labelled & has_key)
        if self:
            self._tree = KDTree(key[self._rows][:, self._columns])
            total = len(self._rows) if frames is None else frames[self._rows].sum()
            count = round(np.sqrt(total) / 2 * (len(self._rows) / total))
            self._ranks = list(range(1, max(1, count) + 1))

    def __len__(self) -> int:
        return len(self._rows)

    def nearest(self, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links that have a key, and the (link, neighbour) rows of the table."""
        links = np.flatnonzero(np.isfinite(key[:, self._columns]).all(axis=1))
        return links, self._rows[self._tree.query(key[links][:, self._columns], k=self._ranks)[1]]


def _labelled_rows(table: Table) -> dict[str, np.ndarray]:
    masks = {
        answer: np.isfinite(table[label]).any(axis=1)
        for answer, label in (("position_m", "position_m"), ("blocked_prob", "blocked_within"))
        if label in table
    }
    if "best_beam" in table:
        masks["beam_scores"] = table["best_beam"] != NO_BEAM
    elif "beam_votes" in table:
        masks["beam_scores"] = table["beam_votes"].any(axis=1)
    return masks


def _single(row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_Index.nearest` gives them, from one row a link or -1."""
    return np.flatnonzero(row >= 0), row[row >= 0, None]


BASELINES: dict[str, Callable[[Table], Estimator]] = {"hold": Hold, "knn": NearestNeighbours}
