"""Known positions of road users, matched to boxes with no identities given, and fitted to."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import block_diag, coo_array, csr_array

from beamsight.calibration.camera_sample import RUN_FRAMES, RowReader, Sample, smooth_map, thinned
from beamsight.calibration.camera_traffic import MAD_TO_SIGMA, Residuals, cauchy
from beamsight.perception.boxes import BoxesDetector
from beamsight.perception.boxes_picture import read_map
from beamsight.recording.recording import Recording, group_rows

FIRST_BIAS_M = 3.0
"""The references' slow error along each axis, until it has been measured."""
_LEAST_BIAS_M = 0.2
_NOISE_M = 0.4
_BIAS_MEMORY_S = 30.0
_STRETCH_S = 12.0
"""A vehicle's references are taken to share one bias for this long, when matching."""
_DRIFT_SHARE = 0.35
"""Of the bias: how far it strays within a stretch."""
_LASTING_SHARE = 0.5
"""Of a detection's variance: the part that comes from the vehicle's shape, and so persists."""
_GATE, _BIAS_GATE = 4.6, 12.0
"""Squared Mahalanobis distances. The first is tight: a hidden car's neighbour must not pass."""
_MARGIN = 2.0
"""A bias must beat every other that picks mostly other boxes, by this log likelihood."""
_MISS = 0.05
"""The likelihood of a reference whose vehicle has no box, against 1 for a perfect match."""
_NUM_NEAREST, _NUM_BIASES = 6, 40
_MOST_LANDMARK_FRAMES, _MOST_REFERENCES, _MOST_FITTED = 150, 2000, 900
_NUM_FOLDS, _NUM_REWEIGHTINGS = 4, 4
_PRIOR_WEIGHTS = (0.3, 2.0, 12.0)
_SIGNIFICANT = 2.5


@dataclass(frozen=True)
class References:
    position_m: Float[np.ndarray, "reference 2"]
    frame: Int[np.ndarray, " reference"]
    """Of the sample."""
    stretch: Int[np.ndarray, " reference"] | None
    """Shared by one vehicle's references over some seconds. None for landmarks."""

    @classmethod
    def of_vehicles(cls, sample: Sample, training: Recording, given_m: np.ndarray) -> References:
        rows = np.concatenate(sample.rows)
        frame = np.repeat(np.arange(len(sample.rows)), [len(each) for each in sample.rows])
        track, time_s = training.track_of_row[rows], sample.time_s[frame]
        _, first, track = np.unique(track, return_index=True, return_inverse=True)
        part = (time_s - time_s[first][track]) // _STRETCH_S
        stretch = np.unique(np.column_stack([track, part]), axis=0, return_inverse=True)[1]
        kept = thinned(np.flatnonzero(np.isfinite(given_m[rows]).all(axis=1)), _MOST_REFERENCES)
        return cls(given_m[rows[kept]], frame[kept], stretch[kept])

    @classmethod
    def of_landmarks(cls, sample: Sample, read: RowReader) -> References:
        seen = [np.zeros((0, 3))]
        for frame in thinned(np.unique(sample.frame), _MOST_LANDMARK_FRAMES):
            if (found_m := read(int(sample.rows[frame][0]))) is not None:
                seen.append(np.column_stack([found_m, np.full(len(found_m), frame)]))
        table = np.concatenate(seen)
        table = table[thinned(np.flatnonzero(np.isfinite(table).all(axis=1)), _MOST_REFERENCES)]
        return cls(table[:, :2], table[:, 2].astype(int), None)

    def out_of_step(self) -> References:
        """The same places at other times: what a match by chance looks like."""
        frames, index = np.unique(self.frame, return_inverse=True)
        return References(self.position_m, np.roll(frames, len(frames) // 3)[index], self.stretch)


@dataclass(frozen=True)
class Matches:
    """A box for each reference, where one fits."""

    sample: Sample
    references: References
    box: Int[np.ndarray, " reference"]
    closeness: Float[np.ndarray, " reference"]
    """exp(-d^2 / 2) for the Mahalanobis distance d, less the stretch's bias; 0 where in doubt."""
    evidence: Float[np.ndarray, " reference"]
    """Its share of the log likelihood."""
    miss_m: Float[np.ndarray, "reference 2"]
    covariance_m2: Float[np.ndarray, "reference 2 2"]

    @classmethod
    def of(
        cls, camera: BoxesDetector, sample: Sample, references: References, bias_m: float
    ) -> Matches:
        start, end = (np.searchsorted(sample.frame, references.frame + k) for k in (0, 1))
        box = start[:, None] + np.arange(max((end - start).max(), 1))
        is_box = box < end[:, None]
        box = np.where(is_box, box, 0)
        needed, index = np.unique(box, return_inverse=True)
        placed = camera.place(sample.boxes[needed], sample.hidden[needed])
        miss_m = references.position_m[:, None] - placed.position_m[index]
        apart_m2 = np.where(is_box, (miss_m**2).sum(axis=-1), np.inf)
        near = np.arange(len(box))[:, None], apart_m2.argsort(axis=1)[:, :_NUM_NEAREST]
        box, is_box, index, miss_m = box[near], is_box[near], index[near], miss_m[near]
        slack_m = bias_m * (1 if references.stretch is None else _DRIFT_SHARE)
        loose_m2 = placed.covariance_m2 + (_NOISE_M**2 + slack_m**2) * np.eye(2)
        whiten = np.linalg.inv(np.linalg.cholesky(loose_m2))[index]
        # A vague detection fits anything, so it is worth less.
        density = is_box * whiten[..., 0, 0] * whiten[..., 1, 1] * (_NOISE_M**2 + slack_m**2)

        common_m, is_clear = np.zeros((len(box), 2)), np.ones(len(box), bool)
        if references.stretch is not None:
            for rows in group_rows(references.stretch):
                common_m[rows], is_clear[rows] = _likeliest_bias(
                    miss_m[rows], whiten[rows], density[rows], bias_m
                )
        distance = _squared_distance(whiten, miss_m - common_m[:, None])
        best = np.arange(len(box)), (density * np.exp(-distance / 2)).argmax(axis=1)
        closeness = is_box[best] * np.exp(-distance[best] / 2)
        evidence = np.log1p(density[best] * closeness / _MISS)
        # A box is one road user, so of the references that claim it only the best keeps it.
        order = np.argsort(-evidence, kind="stable")
        is_kept = np.zeros(len(order), bool)
        is_kept[order[np.unique(box[best][order], return_index=True)[1]]] = True
        closeness, evidence = is_kept * is_clear * closeness, is_kept * evidence
        covariance_m2 = placed.covariance_m2[index[best]]
        return cls(sample, references, box[best], closeness, evidence, miss_m[best], covariance_m2)

    @property
    def is_matched(self) -> Bool[np.ndarray, " reference"]:
        return self.closeness > np.exp(-_GATE / 2)

    @property
    def vehicle(self) -> Int[np.ndarray, " reference"]:
        """Shared by the matches whose errors go together."""
        stretch = self.references.stretch
        return self.sample.tracklet[self.box] if stretch is None else stretch

    def bias_m(self) -> float:
        """The references' slow error, as seen across the line of sight, where a camera is sharp."""
        matched = np.flatnonzero(self.is_matched)
        if not len(matched):
            return FIRST_BIAS_M
        sharpest = np.linalg.eigh(self.covariance_m2[matched]).eigenvectors[..., 0]
        across_m = np.abs((self.miss_m[matched] * sharpest).sum(axis=1))
        return max(MAD_TO_SIGMA * float(np.median(across_m)), _LEAST_BIAS_M)

    def residuals(self, bias_m: float) -> Residuals:
        """Generalised least squares. A vehicle's misses at times s and t have the covariance

            exp(-|s - t| / memory) (b^2 I + a C_s^1/2 C_t^1/2) + [s = t] (n^2 I + (1 - a) C_t)

        for bias b, noise n and the detections' covariance C. So a biased track still tells its
        length and direction, while its place counts only once. Misses are first averaged over
        each run, or the fit would shrink the scene to shrink the boxes' jitter.
        """
        fitted = np.flatnonzero(self.is_matched)
        fitted = thinned(fitted, _MOST_FITTED)
        frame, weight = self.references.frame[fitted], np.sqrt(self.closeness[fitted])
        key = np.column_stack([self.vehicle[fitted], frame // RUN_FRAMES])
        keys, run = np.unique(key, axis=0, return_inverse=True)
        count = np.bincount(run, weight)
        mean = csr_array((weight / count[run], (run, np.arange(len(run)))))
        time_s = mean @ self.sample.time_s[frame]
        covariance_m2 = (mean @ self.covariance_m2[fitted].reshape(-1, 4)).reshape(-1, 2, 2)
        root = np.linalg.cholesky(covariance_m2)
        own_m2 = _NOISE_M**2 * np.eye(2) + (1 - _LASTING_SHARE) * covariance_m2
        own_m2 /= np.sqrt(count)[:, None, None]
        blocks = []
        for runs in group_rows(keys[:, 0]):
            lasting = _LASTING_SHARE * np.einsum("sik,tjk->stij", root[runs], root[runs])
            memory = np.exp(-np.abs(time_s[runs, None] - time_s[runs]) / _BIAS_MEMORY_S)
            joint = memory[..., None, None] * (lasting + bias_m**2 * np.eye(2))
            joint[np.diag_indices(len(runs))] += own_m2[runs]
            joint = joint.transpose(0, 2, 1, 3).reshape(2 * len(runs), -1)
            blocks.append(coo_array(np.linalg.inv(np.linalg.cholesky(joint))))
        whiten = block_diag(blocks, format="csr")
        boxes, hidden = self.sample.boxes[self.box[fitted]], self.sample.hidden[self.box[fitted]]
        to_m = self.references.position_m[fitted]

        def residuals(camera: BoxesDetector) -> np.ndarray:
            miss_m = mean @ (camera.place(boxes, hidden).position_m - to_m)
            return cauchy((whiten @ miss_m.ravel()).reshape(-1, 2)).ravel()

        return residuals

    def correction_m(self) -> Float[np.ndarray, "row column 2"] | None:
        """A smooth map of the misses, if it also helps vehicles that it was not made from."""
        kept = self.is_matched
        boxes, miss_m = self.sample.boxes[self.box[kept]], self.miss_m[kept]
        vehicle = np.unique(self.vehicle[kept], return_inverse=True)[1]
        fold = vehicle % _NUM_FOLDS

        def mapped(rows: np.ndarray, prior_weight: float) -> np.ndarray:
            """A local median, by Weiszfeld's iteration: some drives' GNSS is metres off."""
            map_m = np.zeros((1, 1, 2))
            for _ in range(_NUM_REWEIGHTINGS):
                left_m = np.linalg.norm(miss_m[rows] - read_map(map_m, boxes[rows]), axis=1)
                weight = _NOISE_M / np.maximum(left_m, _NOISE_M)
                map_m = smooth_map(boxes[rows], miss_m[rows], weight, np.zeros(2), prior_weight)
            return map_m

        def gains_m(prior_weight: float) -> np.ndarray:
            """For each vehicle, from a map that was made without it."""
            left_m = miss_m.copy()
            for rows in group_rows(fold):
                left_m[rows] -= read_map(mapped(fold != fold[rows[0]], prior_weight), boxes[rows])
            gain_m = np.linalg.norm(miss_m, axis=1) - np.linalg.norm(left_m, axis=1)
            return np.bincount(vehicle, gain_m) / np.bincount(vehicle)

        prior_weight = max(_PRIOR_WEIGHTS, key=lambda each: gains_m(each).sum())
        gain_m = gains_m(prior_weight)
        # A sign-flip test: with few vehicles, a map of their own biases helps now and then.
        if gain_m.sum() <= _SIGNIFICANT * np.linalg.norm(gain_m):
            return None
        return mapped(np.arange(len(boxes)), prior_weight)


def _squared_distance(whiten: np.ndarray, miss_m: np.ndarray) -> np.ndarray:
    """For a `whiten` that is lower triangular."""
    east_m, north_m = miss_m[..., 0], miss_m[..., 1]
    second = whiten[..., 1, 0] * east_m + whiten[..., 1, 1] * north_m
    return (whiten[..., 0, 0] * east_m) ** 2 + second**2


def _likeliest_bias(
    miss_m: Float[np.ndarray, "time box 2"],
    whiten: Float[np.ndarray, "time box 2 2"],
    density: Float[np.ndarray, "time box"],
    bias_m: float,
) -> tuple[Float[np.ndarray, " 2"], bool]:
    """The offset at which a box keeps one vehicle company, and whether it has no rival."""
    is_near = (density > 0) & ((miss_m**2).sum(axis=-1) < _BIAS_GATE * bias_m**2)
    near_m = miss_m[is_near]
    trials_m = np.vstack([np.zeros(2), near_m[thinned(np.arange(len(near_m)), _NUM_BIASES)]])
    distance = _squared_distance(whiten, miss_m - trials_m[:, None, None])
    fit = np.log(_MISS + (density * np.exp(-distance / 2)).max(axis=-1))
    # Neighbouring frames say much the same.
    evidence = fit.sum(axis=-1) / np.sqrt(len(miss_m))
    evidence -= (trials_m**2).sum(axis=1) / bias_m**2 / 2
    best_m = trials_m[evidence.argmax()]
    is_rival = _squared_distance(whiten, miss_m - best_m).argmin(axis=1) != distance.argmin(axis=2)
    rival = evidence[is_rival.mean(axis=1) > 0.5].max(initial=-np.inf)
    return best_m, evidence.max() > rival + _MARGIN
