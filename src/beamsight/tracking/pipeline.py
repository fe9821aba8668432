"""One frame's way through the filters of its links."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from beamsight.recording.recording import NO_BEAM, NOMINAL_STEP_S
from beamsight.sensors.observations import Observations
from beamsight.tracking import aiming, beam, link, rays, warning
from beamsight.tracking.association import beliefs
from beamsight.tracking.blockage import ray_cuts
from beamsight.tracking.codebook import USUAL_FLOOR, USUAL_SIDE_LEVEL
from beamsight.tracking.link_measurements import FIX, RAY
from beamsight.tracking.link_tracks import TRACK, as_records
from beamsight.tracking.site import ANCHORS, Site

MEMORY = np.dtype(
    [
        ("fix_m", float, 2),
        ("fix_age_s", float),
        ("since_fix_s", float),
        ("since_csi_s", float),
        ("level_db", float),
        ("floor_db", float),
        ("csi_level_db", float),
        ("csi_fade_db", float),
        ("repeated_stamps", int),
        ("is_heard", bool),
    ]
)
"""A link's last fix, the time since one was accepted, and running means of its power."""
ANCHORED_S = 2.0
"""For so long after a fix or a CSI path was accepted, the position rests on it."""
OLDEST_FIX_S, REPEATED_FIX_FACTOR = 1.5, 9.0
"""A receiver that is slower than the frames repeats its fix, which ages and tells less."""
COARSE_REPEATS = 2
"""So many repeats of a stamp in a row show that the clock is too coarse."""
LEVEL_MEMORY_S = 2.0
USUAL_HEIGHTS_M = (-5.0, -3.4)
"""Of the road and of an antenna, above an array whose own height is unknown."""
LEVEL_LIMIT_DB = 60.0

type State = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Beams:
    """The prediction for this frame."""

    probability: Float[np.ndarray, "link beam"]
    """That each beam is the best."""
    aim: np.ndarray
    """Records of `aiming.AIM`."""
    by_radio: np.ndarray
    by_position: np.ndarray
    """The same from the beam filter alone, and from the link filter alone."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that the filters know after a frame. Only `posterior` and `anchor` rest on its CSI."""

    prior: np.ndarray
    posterior: np.ndarray
    """Records of `association.BELIEF`, before and after this frame's CSI."""
    anchor: Int[np.ndarray, " link"]
    """A place in `ANCHORS`."""
    has_gnss: Bool[np.ndarray, " link"]
    is_heard: Bool[np.ndarray, " link"]
    """Whether a fix has ever come; and whether any sensor has yet reported on the vehicle."""
    is_measured: Bool[np.ndarray, " link"]
    """Whether one did in this frame."""
    beams: Beams | None
    cut: Float[np.ndarray, "link frame"]
    clearance_m: Float[np.ndarray, "link frame"]
    blockage_signs: Float[np.ndarray, "link sign"]
    csi_features: Float[np.ndarray, "link feature"] | None


class Pipeline:
    """The link filter, the beam filter and the blockage geometry of one site."""

    def __init__(self, site: Site) -> None:
        self.site, self._road, self._model = (
            site,
            site.road.components,
            site.link_model,
        )
        self.usual_step_s = site.usual_step_s or NOMINAL_STEP_S
        self._beam_model = beam.BeamModel.of(site.codebook) if site.codebook else None
        self._curve = aiming.Curve.of(site.beam_map) if site.beam_map else None
        road_up_m = USUAL_HEIGHTS_M[0] if site.road_up_m is None else site.road_up_m
        antenna_up_m = site.antenna_up_m or road_up_m + np.diff(USUAL_HEIGHTS_M).item()
        self._heights_m = road_up_m, antenna_up_m

    def initial_state(self, num_links: int) -> State:
        memory = np.zeros(num_links, MEMORY)
        memory["fix_m"] = memory["level_db"] = memory["floor_db"] = memory["csi_level_db"] = np.nan
        memory["since_fix_s"] = memory["since_csi_s"] = np.inf
        state = {"hypotheses": link.empty_banks(num_links), "memory": memory}
        if self.site.codebook:
            state["directions"] = np.tile(beam.entering(self.site.codebook), (num_links, 1))
        return state

    def step(self, seen: Observations, state: State) -> Findings:
        """Updates `state` in place."""
        banks, memory = state["hypotheses"], state["memory"]
        step_s = self._steps_s(seen, memory)
        tracks, spans = _scene_tracks(seen)
        readings, sag_db = self._read_beams(seen, state, step_s)
        fixes = _fixes(seen, memory, step_s)
        aimed = np.zeros((len(seen), 1), RAY)
        if self.site.beam_map and self.site.codebook:
            aimed = rays.beam_rays(readings, self.site.beam_map, self.site.codebook.num_beams)

        is_placed = np.minimum(memory["since_fix_s"], memory["since_csi_s"]) < ANCHORED_S
        took = link.advance(
            banks, aimed, step_s, fixes, is_placed, tracks, spans, self._road, self._model
        )
        memory["since_fix_s"] = np.where(took, 0, memory["since_fix_s"] + step_s)
        memory["since_csi_s"] += step_s
        prior, probability = beliefs(banks, tracks, spans)
        beams = self._aim(state, step_s, probability, _anchors(prior, memory) > 0)
        cut, clearance_m = ray_cuts(prior, tracks, spans, self.usual_step_s, *self._heights_m)
        signs = warning.signs(
            -readings["gain_db"], sag_db, readings["peak_db"], memory["csi_fade_db"], cut
        )

        is_measured = np.isfinite(fixes["position_m"][:, 0]) | np.isfinite(readings["direction"])
        posterior, features = prior, None
        if seen.csi is not None and self.site.csi:
            features = self.site.csi.front_end.features(seen)
            paths = rays.by_strength(features)
            fade_db = _fade_db(paths[:, 0, 1], memory["csi_level_db"], step_s)
            if self.site.csi.level_db:
                fade_db = rays.below_free_space_db(paths[:, 0, 1], prior, self.site.csi)
            memory["csi_fade_db"] = np.fmax(fade_db, 0)
            found = rays.csi_rays(paths, memory["csi_fade_db"], self.site.csi)
            took = link.take_csi(banks, found, fixes, tracks, spans, self._road, self._model)
            memory["since_csi_s"][took] = 0
            posterior, is_measured = (
                beliefs(banks, tracks, spans)[0],
                is_measured | (features[:, 0] > 0),
            )
        memory["is_heard"] |= is_measured
        return Findings(
            prior=prior,
            posterior=posterior,
            anchor=_anchors(posterior, memory),
            has_gnss=np.isfinite(memory["fix_m"][:, 0]),
            is_heard=memory["is_heard"] | (posterior["track"] > 0),
            is_measured=is_measured | (posterior["track"] > 0),
            beams=beams,
            cut=cut,
            clearance_m=clearance_m,
            blockage_signs=signs,
            csi_features=features,
        )

    def _steps_s(self, seen: Observations, memory: np.ndarray) -> Float[np.ndarray, " link"]:
        """Frames count as evenly spaced where there is no clock, or one coarser than they are."""
        repeats, is_coarse = memory["repeated_stamps"], memory["repeated_stamps"] >= COARSE_REPEATS
        repeats[:] = np.where(is_coarse, repeats, (repeats + 1) * (seen.step_s == 0))
        step_s = np.where(np.isnan(seen.step_s), seen.step_frames * self.usual_step_s, seen.step_s)
        return np.where(is_coarse, seen.step_frames * NOMINAL_STEP_S, np.maximum(step_s, 0))

    def _read_beams(
        self, seen: Observations, state: State, step_s: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Records of `beam.READING` for the last frame, and how far its peak sagged."""
        codebook, usual_db = self.site.codebook, state["memory"]["level_db"]
        if not codebook or (seen.last_power_db is None and seen.last_best_beam is None):
            nothing = np.full((len(seen), len(beam.READING.names or ())), np.nan)
            return nothing.view(beam.READING)[:, 0], nothing[:, 0]
        power_db, best = seen.last_power_db, seen.last_best_beam
        if power_db is None:
            power_db = np.full((len(seen), codebook.num_beams), np.nan)
        sag_db = _fade_db(np.fmax.reduce(power_db, axis=1), usual_db, step_s)
        if codebook.reference_db is None:
            level_db = _on_usual_scale(power_db, state["memory"])
        else:
            level_db = (power_db - codebook.reference_db).clip(-LEVEL_LIMIT_DB, LEVEL_LIMIT_DB)
        best = np.full(len(seen), NO_BEAM) if best is None else best.astype(np.int64)
        level_db = np.ascontiguousarray(level_db, float)
        assert self._beam_model
        return beam.measure(state["directions"], level_db, best, self._beam_model), sag_db

    def _aim(
        self, state: State, step_s: np.ndarray, probability: np.ndarray, is_placed: np.ndarray
    ) -> Beams | None:
        if (codebook := self.site.codebook) is None:
            return None
        cells, grid = state["directions"], codebook.grid
        if self._curve:
            likelihood, rates = aiming.position_hints(
                state["hypotheses"], probability, is_placed, grid, self._curve
            )
        else:
            likelihood, rates = np.ones(cells.shape), np.full((len(cells), 2), np.nan)
        assert self._beam_model
        beam.turn(cells, step_s, rates, self._beam_model)
        by_radio, rate = cells["probability"].copy(), cells["rate"] * codebook.usual_rate
        joint = by_radio * likelihood
        joint /= joint.sum(axis=1, keepdims=True)
        return Beams(
            probability=np.vecmat(joint, codebook.best_share),
            aim=aiming.aims(joint, rate, grid),
            by_radio=aiming.aims(by_radio, rate, grid),
            by_position=aiming.aims(likelihood, rate, grid),
        )


def _scene_tracks(seen: Observations) -> tuple[np.ndarray, Int[np.ndarray, "link 2"]]:
    """The tracks of all scenes in one array, and each link's slice of it."""
    if not seen.views:
        return np.zeros(0, TRACK), np.zeros((len(seen), 2), np.int64)
    ends = np.cumsum([0, *(len(view.tracks) for view in seen.views)])
    tracks = as_records([view.tracks for view in seen.views])
    return tracks, ends[seen.scene_of_link[:, None] + np.arange(2)]


def _fixes(seen: Observations, memory: np.ndarray, step_s: np.ndarray) -> np.ndarray:
    fixes = np.zeros(len(seen), FIX)
    fixes["position_m"] = np.nan if seen.gnss_m is None else seen.gnss_m
    if seen.gnss_m is not None:
        is_repeat = (seen.gnss_m == memory["fix_m"]).all(axis=1)
        aged_s = np.minimum(memory["fix_age_s"] + step_s, OLDEST_FIX_S)
        age_s = np.where(is_repeat, aged_s, 0.0)
        if seen.gnss_age_s is not None:
            age_s = np.where(np.isnan(seen.gnss_age_s), age_s, seen.gnss_age_s)
        fixes["age_s"] = memory["fix_age_s"] = age_s
        fixes["variance_factor"] = np.where(is_repeat, REPEATED_FIX_FACTOR, 1.0)
        np.copyto(memory["fix_m"], seen.gnss_m, where=np.isfinite(seen.gnss_m))
    return fixes


def _fade_db(level_db: np.ndarray, usual_db: np.ndarray, step_s: np.ndarray) -> np.ndarray:
    """How far a level lies below its running mean, which is then updated in place.

    The mean follows a fall slowly, so that it is still the clear level during a blockage.
    """
    np.copyto(usual_db, level_db, where=np.isnan(usual_db))
    fade_db = usual_db - level_db
    share = -np.expm1(-step_s / LEVEL_MEMORY_S * np.where(fade_db < 0, 4, 1))
    usual_db -= np.where(fade_db == fade_db, share * fade_db, 0)
    return fade_db


def _on_usual_scale(power_db: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """Readings of an uncalibrated radio, in dB on the scale of `Codebook.usual`.

    The link's own running peak stands in for the usual gain, and its lowest lower quartile for
    the floor. Until a lobe has been met, the gain is taken to be at least the floor.
    """
    quartile = np.isfinite(power_db).sum(axis=1) // 4
    low_db = np.sort(power_db, axis=1)[np.arange(len(power_db)), quartile]
    memory["floor_db"] = floor_db = np.fmin(memory["floor_db"], low_db)
    above = 10 ** ((power_db - floor_db[:, None]).clip(0, LEVEL_LIMIT_DB) / 10) - 1
    gain = np.maximum(10 ** ((memory["level_db"] - floor_db).clip(0, LEVEL_LIMIT_DB) / 10) - 1, 1)
    return 10 * np.log10(above / gain[:, None] + USUAL_FLOOR + USUAL_SIDE_LEVEL / 2)


def _anchors(belief: np.ndarray, memory: np.ndarray) -> Int[np.ndarray, " link"]:
    anchor = np.where(memory["since_fix_s"] < ANCHORED_S, ANCHORS.index("gnss"), 0)
    anchor[memory["since_csi_s"] < ANCHORED_S] = ANCHORS.index("csi")
    anchor[belief["tracked"] > 0.5] = ANCHORS.index("track")
    return anchor
