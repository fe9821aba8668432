"""From a site's training frames to its `BoxFinder`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from beamsight.perception.camera.background import Background, Picture
from beamsight.perception.camera.finder import BoxFinder, input_size_px, is_blank, resized, stacked
from beamsight.perception.camera.overlap import area, corners_of
from beamsight.perception.camera.settings import (
    AUTO,
    BACKGROUND,
    DEFAULT_TEACHER,
    NO_TEACHER,
    CameraSettings,
)
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.support.errors import BeamsightError
from beamsight.support.progress import with_progress
from beamsight.training.camera.examples import Labelled
from beamsight.training.camera.teachers import INSTALL, Boxes, has_extra, load_teacher

BACKGROUND_FRAMES = 120
GIVEN_FRAMES = 300
"""The most that are learnt from where the recording has the boxes, which cost nothing."""
FEWEST_BOXES = 10
STEPS_A_FRAME, STEP_LIMITS = 80, (800, 2400)
STEPS_A_SIMULATED_FRAME, SIMULATED_STEP_LIMITS = 2, (300, 600)
"""Simulated vehicles look alike, and are learnt sooner."""
_FALLBACK = "The camera uses background subtraction, which merges and misses vehicles"


class Pictures(Protocol):
    """A camera's frames in time order. A damaged one is None."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Picture | None: ...


@dataclass(frozen=True)
class FittedFinder:
    finder: BoxFinder
    note: str | None = None
    """One line for the user: that the boxes taught, or why there is no network and what helps."""


def fit_box_finder(pictures: Pictures, settings: CameraSettings, seed: int) -> FittedFinder:
    """The same pictures, settings and seed give the same finder on the same machine."""
    plain = _without_network(pictures, "camera")
    return _with_teacher(plain, pictures, settings, seed)


def fit_to_recording(training: Recording, settings: CameraSettings, seed: int) -> FittedFinder:
    """As `fit_box_finder`. By default the recording's own boxes teach, if it has every vehicle's,
    and nothing is downloaded for simulated pictures."""
    if training.camera is None:
        raise BeamsightError(f"{training.name}: there is no camera")
    rows = np.unique(training.instant, return_index=True)[1]
    rows = rows[np.array([key is not None for key in training.camera.keys[rows]], bool)]
    pictures = _Column(training.camera[rows])
    plain = _without_network(pictures, training.name)
    if settings.teacher not in (AUTO, NO_TEACHER) or plain.background.is_plain:
        return _with_teacher(plain, pictures, settings, seed)
    if training.boxes is not None and "boxes" not in training.target_given:
        if not find_spec("torch"):
            return FittedFinder(plain, f"{_FALLBACK}. For a better detector: pip install torch")
        boxes = training.boxes[rows]
        frames = _labelled(plain, pictures, GIVEN_FRAMES, lambda index, _: boxes.get(index))
        if _has_enough(frames):
            steps = settings.steps or _usual_steps(frames, training.is_simulated)
            note = "The camera's detector learnt from the recording's boxes."
            return FittedFinder(_taught(plain, frames, steps, seed), note)
    if training.is_simulated:
        return FittedFinder(plain, f"{_FALLBACK}. Simulate `boxes` too, for it to learn from.")
    return _with_teacher(plain, pictures, settings, seed)


@dataclass(frozen=True)
class _Column:
    column: LazyColumn

    def __len__(self) -> int:
        return len(self.column.keys)

    def __getitem__(self, index: int) -> Picture | None:
        return self.column.get(index)


def _sampled(pictures: Pictures, most: int) -> Iterator[tuple[int, Picture]]:
    """The first sound picture from the middle on of each of `most` equal stretches."""
    if not len(pictures):
        return
    for stretch in np.array_split(np.arange(len(pictures)), min(most, len(pictures))):
        for index in np.roll(stretch, -(len(stretch) // 2)).tolist():
            if (picture := pictures[index]) is not None and not is_blank(picture):
                yield index, picture
                break


def _without_network(pictures: Pictures, name: str) -> BoxFinder:
    halves: list[Picture] = []
    for _, picture in _sampled(pictures, BACKGROUND_FRAMES):
        if not halves:
            width_px, height_px = input_size_px(picture)
        halves.append(resized(picture, width_px, height_px)[1])
    if not halves:
        raise BeamsightError(f"{name}: every training picture is missing, damaged or blank")
    return BoxFinder(background=Background.fit(halves))


def _with_teacher(
    plain: BoxFinder, pictures: Pictures, settings: CameraSettings, seed: int
) -> FittedFinder:
    is_auto = settings.teacher == AUTO
    # A plain background means masks, which subtraction reads exactly and a teacher not at all.
    if settings.teacher in (NO_TEACHER, BACKGROUND) or (is_auto and plain.background.is_plain):
        return FittedFinder(plain)
    if is_auto and not has_extra():
        return FittedFinder(plain, f"{_FALLBACK}. For a better detector: {INSTALL}")
    name = DEFAULT_TEACHER if is_auto else settings.teacher
    if not find_spec("torch"):
        raise BeamsightError(f"learning from the camera's teacher {name} needs torch: {INSTALL}")
    try:
        teacher = load_teacher(name, settings.teacher_confidence)
        # Neighbouring frames are nearly the same, so at most every second one is worth the time.
        most = min(settings.teacher_frames, -(-len(pictures) // 2))
        frames = _labelled(plain, pictures, most, lambda _, picture: teacher(picture))
        if not _has_enough(frames):
            raise BeamsightError(
                f"the camera's teacher {name} found fewer than {FEWEST_BOXES} road users "
                f"in {len(frames)} frames"
            )
    except BeamsightError as error:
        if not is_auto:
            raise
        return FittedFinder(plain, f"{_FALLBACK}, since {error}. Name another teacher.")
    return FittedFinder(_taught(plain, frames, settings.steps or _usual_steps(frames), seed))


def _labelled(
    plain: BoxFinder, pictures: Pictures, most: int, label: Callable[[int, Picture], Boxes | None]
) -> list[Labelled]:
    frames = []
    total = min(most, len(pictures))
    for index, picture in with_progress(_sampled(pictures, most), "Labelling pictures", total):
        if (boxes := label(index, picture)) is not None:
            stack = stacked(*plain.compared(picture))
            corners_px = corners_of(boxes).clip(0, 1) * (2 * stack.shape[1::-1])
            frames.append(Labelled(stack, corners_px[area(corners_px) > 0]))
    return frames


def _has_enough(frames: list[Labelled]) -> bool:
    return sum(len(frame.corners_px) for frame in frames) >= FEWEST_BOXES


def _usual_steps(frames: list[Labelled], is_simulated: bool = False) -> int:
    if is_simulated:
        return int(np.clip(STEPS_A_SIMULATED_FRAME * len(frames), *SIMULATED_STEP_LIMITS))
    return int(np.clip(STEPS_A_FRAME * len(frames), *STEP_LIMITS))


def _taught(plain: BoxFinder, frames: list[Labelled], steps: int, seed: int) -> BoxFinder:
    from beamsight.training.camera.network import taught_graph  # Needs torch.

    return BoxFinder(background=plain.background, graph=taught_graph(frames, steps, seed))
