"""The empty scene in each light that training saw, and how a picture differs from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int, UInt8
from pydantic import model_validator

from beamsight.support.stored import Stored

MOST_LIGHTS = 8
FEWEST_PICTURES_A_LIGHT = 5
"""The median of fewer would keep their traffic."""
NEW_LIGHT_DIFFERENCE, NEW_LIGHT_SHARE = 0.12, 0.25
"""Two pictures are in different lights if that share of their tones differs by so much."""
LEAST_NOISE, MOST_NOISE_OVER_MEDIAN = 0.1, 2
"""Without the upper limit, a busy lane would take its traffic for noise."""
OUTLIER_TONE, NUM_REFITS = 0.1, 3
PLAIN_GRADIENT = 0.002
"""A background with less fine detail, such as a mask's, has nothing to be recognised by."""
FAMILIAR_LIKENESS = 0.15
"""Another scene has about 0, and the same one in a light that training never saw about 0.3."""
NUM_SAMPLES = 2000
"""Of a picture's values, from which its light is told."""
_TONE = np.log(np.arange(256) + 16, dtype=np.float32)
"""On a logarithmic scale a change of exposure is nearly a constant."""

Picture = UInt8[np.ndarray, "height width 3"]


@dataclass(frozen=True)
class Foreground:
    contrast: Float[np.ndarray, "height width"]
    """Each pixel's difference from the background, in multiples of its usual difference."""
    likeness: float
    """Correlation of the picture's edges with the background's."""

    @property
    def is_unfamiliar(self) -> bool:
        return self.likeness < FAMILIAR_LIKENESS


class Background(Stored):
    """Background subtraction with a linear model of the light (after Oliver et al. 2000).

    log picture = sum_k a_k lights_k + b + foreground, where a and b are fitted to each picture.
    It never adapts, so a vehicle that stops does not fade into it.
    """

    lights: np.ndarray
    """(light, height, width, 3) bytes: the median picture in each light."""
    noise: np.ndarray
    """(height, width): the usual difference, which is larger in leaves and at sharp edges."""

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        if self.lights.dtype != np.uint8 or self.lights.shape[1:] != (*self.noise.shape, 3):
            raise ValueError("lights must be RGB bytes of the size of noise")
        return self

    @classmethod
    def fit(cls, pictures: Sequence[Picture]) -> Self:
        """From pictures of one size, which is then the size that `foreground` takes."""
        stack = np.array(pictures)
        lights = np.array([np.median(stack[rows], axis=0) for rows in _by_light(stack)], np.uint8)
        flat = cls(lights=lights, noise=np.ones(stack.shape[1:3], np.float32))
        differences = [flat._difference(picture)[0] for picture in pictures]
        noise = np.maximum(np.median(differences, axis=0), LEAST_NOISE)
        return cls(lights=lights, noise=noise.clip(max=MOST_NOISE_OVER_MEDIAN * np.median(noise)))

    @cached_property
    def is_plain(self) -> bool:
        return bool(np.abs(np.diff(_TONE[self.lights], axis=2)).mean() < PLAIN_GRADIENT)

    def foreground(self, picture: Picture) -> Foreground:
        difference, likeness = self._difference(picture)
        contrast = difference / self.noise
        # A light that training never saw raises every pixel alike.
        contrast /= max(np.median(contrast[::8, ::8]), 1)
        return Foreground(contrast, 1.0 if self.is_plain else likeness)

    def _difference(self, picture: Picture) -> tuple[Float[np.ndarray, "height width"], float]:
        import cv2  # Slow to import, and most models have no camera.

        basis, sampled, solver = self._light_model
        tones = cv2.LUT(picture, _TONE)
        samples = tones.ravel()[_samples(tones.size)] - sampled[:, 0]
        fitted = sampled[:, 1:] @ (solver @ samples)
        # Vehicles must not bend the light, so large residuals are cut off and the fit repeated.
        for _ in range(NUM_REFITS):
            amounts = solver @ (fitted + (samples - fitted).clip(-OUTLIER_TONE, OUTLIER_TONE))
            fitted = sampled[:, 1:] @ amounts
        expected = (np.append(np.float32(1), amounts) @ basis).reshape(tones.shape)
        summed = cv2.transform(cv2.absdiff(tones, expected), np.ones((1, 3), np.float32))
        return cv2.GaussianBlur(summed, (3, 3), 0), _likeness(tones, expected)

    @cached_property
    def _light_model(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first light, the others' offsets from it and a constant; their samples; the
        pseudo-inverse that gives the amount of all but the first."""
        tones = _TONE[self.lights].reshape(len(self.lights), -1)
        basis = np.vstack([tones[:1], tones[1:] - tones[0], np.ones_like(tones[:1])])
        sampled = basis[:, _samples(basis.shape[1])].T.copy()
        return basis, sampled, np.linalg.pinv(sampled[:, 1:], rcond=1e-4)


def _samples(num_values: int) -> slice:
    """The step is no multiple of 2 or 3, so that it visits every colour and many columns."""
    return slice(None, None, num_values // NUM_SAMPLES // 6 * 6 + 1)


def _likeness(tones: np.ndarray, expected: np.ndarray) -> float:
    seen, usual = (
        # Clipped, or a few lamps at night would outweigh the whole scene.
        (green[1::3, 1::2] - green[:-1:3, :-1:2]).ravel().clip(-OUTLIER_TONE, OUTLIER_TONE)
        for green in (tones[..., 1], expected[..., 1])
    )
    return float(seen @ usual / np.sqrt((seen @ seen) * (usual @ usual) + 1e-12))


def _by_light(stack: UInt8[np.ndarray, "picture height width 3"]) -> list[Int[np.ndarray, " _"]]:
    """Groups of pictures in much the same light, by farthest-point clustering (Gonzalez 1985).

    The distance is a quantile over the picture, which traffic hardly moves.
    """
    tones = _TONE[stack.reshape(len(stack), -1)[:, _samples(stack[0].size)]]
    tones -= np.median(tones, axis=1, keepdims=True)

    def distance_to(centre: np.ndarray) -> np.ndarray:
        return np.quantile(np.abs(tones - centre), 1 - NEW_LIGHT_SHARE, axis=1)

    distances = [distance_to(np.median(tones, axis=0))]
    for _ in range(2 * MOST_LIGHTS):
        nearest = np.min(distances, axis=0)
        if nearest.max() < NEW_LIGHT_DIFFERENCE:
            break
        distances.append(distance_to(tones[nearest.argmax()]))
    # The smallest groups join their neighbours, one at a time.
    while True:
        group = np.argmin(distances, axis=0)
        sizes = np.bincount(group, minlength=len(distances))
        is_full = sizes.min() >= min(FEWEST_PICTURES_A_LIGHT, len(stack))
        if is_full and len(sizes) <= MOST_LIGHTS:
            return [np.flatnonzero(group == each) for each in range(len(sizes))]
        del distances[sizes.argmin()]
