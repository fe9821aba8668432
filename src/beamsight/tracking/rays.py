"""A beam's direction and the CSI's paths, as the rays that the link filter takes."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from beamsight.sensors.csi import NUM_PATHS
from beamsight.tracking.codebook import BeamMap
from beamsight.tracking.link_measurements import RAY
from beamsight.tracking.site import CsiRadio

DIRECT_SHARE = 0.95
"""Of the measurements of a clear link, which point at the vehicle."""
BEAM_FADE_DB, CSI_FADE_DB = 4.0, 7.0
"""A fade this deep halves that share: a blocked link arrives by a reflection."""
FADED_SHARE = 0.1
EDGE_BEAMS = 1.5
EDGE_VARIANCE = 25.0
"""In beams squared. A vehicle that seems to be at the codebook's end may be well beyond it."""
WEAKEST_PATH_DB = 15.0
"""Below the strongest."""
LEAST_FORESHORTENING = 0.2


def beam_rays(readings: np.ndarray, beam_map: BeamMap, num_beams: int) -> np.ndarray:
    """(link, 1) records of `RAY`, from those of `beam.READING`."""
    rays = np.zeros((len(readings), 1), RAY)
    ray, direction = rays[:, 0], readings["direction"]
    ray["azimuth_rad"], rad_per_beam = beam_map.azimuth_of(direction)
    is_at_edge = np.minimum(direction, num_beams - 1 - direction) < EDGE_BEAMS
    variance = readings["variance"] + beam_map.noise_beams**2 + EDGE_VARIANCE * is_at_edge
    ray["azimuth_variance"] = variance * rad_per_beam**2
    fade_db = np.fmax(-readings["gain_db"], 0)
    ray["prior"] = (direction == direction) * _direct_share(fade_db, BEAM_FADE_DB)
    ray["origin_m"], ray["lead_s"], ray["is_beam"] = beam_map.origin_m, beam_map.lead_s, True
    ray["left_azimuth_rad"] = ray["rise"] = ray["range_m"] = np.nan
    return rays


def by_strength(features: Float[np.ndarray, "link feature"]) -> Float[np.ndarray, "link path 7"]:
    """The paths of `CsiFrontEnd`'s features, the strongest first; with a level of NaN for none."""
    paths = features[:, 1:].reshape(len(features), NUM_PATHS, -1).astype(float)
    paths[..., 1][paths[..., 0] == 0] = np.nan
    return paths[np.arange(len(paths))[:, None], np.argsort(-paths[..., 1], axis=1)]


def below_free_space_db(
    level_db: Float[np.ndarray, " link"], belief: np.ndarray, radio: CsiRadio
) -> Float[np.ndarray, " link"]:
    """How much weaker a path is than a direct one from the farthest that the vehicle may be."""
    farthest_m = np.hypot(*belief["mean"][:, :2].T) + belief["radius95_m"]
    return radio.direct_level_db - 20 * np.log10(farthest_m) - level_db


def csi_rays(
    paths: Float[np.ndarray, "link path 7"], fade_db: Float[np.ndarray, " link"], radio: CsiRadio
) -> np.ndarray:
    """(link, path) records of `RAY`."""
    layout, rays = radio.front_end.layout, np.zeros(paths.shape[:2], RAY)
    _, level_db, east, north, rise, range_m, slope_rad = np.moveaxis(paths, -1, 0)
    below_db = level_db - level_db[:, :1]
    power = np.where(below_db > -WEAKEST_PATH_DB, 10 ** (below_db / 10), 0)
    share = _direct_share(fade_db, CSI_FADE_DB) / np.maximum(power.sum(axis=1), 1)
    rays["prior"] = power * share[:, None]

    # A phase slope is a direction cosine; towards the panel's edge that tells less of the angle.
    ahead, left = layout.array.world_from_panel.T[:2]
    cosine_variance = (slope_rad / (2 * np.pi * layout.array.spacing_wavelengths)) ** 2
    facing = np.maximum(east * ahead[0] + north * ahead[1], LEAST_FORESHORTENING)
    rays["azimuth_rad"] = np.arctan2(north, east)
    rays["azimuth_variance"] = cosine_variance / facing**2 + radio.azimuth_rad**2
    is_planar = layout.array.rows > 1
    rays["rise"], rays["rise_variance"] = rise if is_planar else np.nan, cosine_variance
    rays["left_azimuth_rad"] = np.nan if is_planar else np.arctan2(left[1], left[0])
    rays["level_db"], rays["range_m"] = level_db - radio.direct_level_db, np.nan
    if radio.range_m is not None:
        rays["range_m"] = range_m - radio.range_offset_m
        rays["range_variance"] = (slope_rad * layout.wrap_m / (2 * np.pi)) ** 2 + radio.range_m**2
    return rays


def _direct_share(fade_db: np.ndarray, halving_db: float) -> np.ndarray:
    clear = expit(4 * (1 - fade_db / halving_db))
    return FADED_SHARE + (DIRECT_SHARE - FADED_SHARE) * clear
