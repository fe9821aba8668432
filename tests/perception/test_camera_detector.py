"""From pictures to boxes, on drawn scenes whose vehicles' places are known exactly."""

import copy
import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from beamsight.formats.decoders import decode_image
from beamsight.perception.camera.finder import BoxFinder, decoded
from beamsight.perception.camera.overlap import corners_of, iou, without_duplicates
from beamsight.perception.camera.settings import CameraSettings
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import SIMULATED_NOTE, Recording
from beamsight.support.errors import BeamsightError
from beamsight.training.camera import fit, teachers
from beamsight.training.camera.examples import Labelled, targets
from beamsight.training.camera.fit import fit_box_finder, fit_to_recording

WIDTH, HEIGHT = 240, 160
PARKED_PX = (20, 120, 60, 144)
NO_TEACHER = CameraSettings(teacher="none")
BRIEF = CameraSettings(steps=1)


def scenery(seed=0, night=False):
    blocks = np.random.default_rng(seed).integers(70, 150, (HEIGHT // 8, WIDTH // 8, 1))
    scene = np.kron(blocks, np.ones((8, 8, 3)))
    lamp = 0.15 + 0.5 * np.exp(-(((np.arange(WIDTH) - 70) / 50) ** 2))
    return scene * lamp[:, None] * (1, 0.8, 0.5) if night else scene


def shot(scene, vehicles_px, seed=0):
    picture = scene + np.random.default_rng(seed).normal(0, 1.5, scene.shape)
    for left, top, right, bottom in vehicles_px:
        picture[top:bottom, left:right] = (250, 20, 240)
    return picture.clip(0, 255).astype(np.uint8)


def traffic(frame):
    x = 37 * frame % 190
    return [(x, 20, x + 30, 40), (190 - x, 70, 238 - x, 100)]


def shares(vehicles_px):
    return np.array(vehicles_px) / (WIDTH, HEIGHT, WIDTH, HEIGHT)


def overlaps(found, vehicles_px):
    """For each vehicle, the IoU of the best box."""
    return iou(shares(vehicles_px), corners_of(found.boxes)).max(axis=1, initial=0)


def magenta_boxes(picture):
    """A user's own detector."""
    stats = cv2.connectedComponentsWithStats((picture[..., 2] > 200).view(np.uint8))[2][1:]
    return np.hstack([stats[:, :2] + stats[:, 2:4] / 2, stats[:, 2:4]]) / (2 * (WIDTH, HEIGHT))


@pytest.fixture(scope="module")
def pictures():
    """Day, then night. One vehicle is parked throughout."""
    return [shot(scenery(night=n >= 24), [*traffic(n), PARKED_PX], n) for n in range(40)]


@pytest.fixture(scope="module")
def subtraction(pictures):
    return fit_box_finder(pictures, NO_TEACHER, 0).finder


@pytest.fixture(scope="module")
def taught(pictures):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "my_detector", sys.modules[__name__])
        settings = CameraSettings(teacher="my_detector:magenta_boxes", steps=120)
        return fit_box_finder(pictures, settings, 0).finder


@pytest.fixture(params=["subtraction", "taught"])
def finder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    """The Hub is out of reach. Gives the names that were asked for."""
    asked = []

    def refuse(name, least_confidence):
        asked.append(name)
        raise BeamsightError(f"{name} is out of reach")

    monkeypatch.setattr(teachers, "PretrainedDetector", refuse)
    for module in (fit, teachers):
        monkeypatch.setattr(module, "has_extra", lambda: True)
    return asked


def recording_of(pictures, **more):
    count = len(pictures)
    return Recording(
        name="drawn",
        frame=np.arange(count),
        drive=np.ones(count, int),
        vehicle=np.full(count, "car"),
        camera=LazyColumn.from_array(np.array(pictures)),
        **more,
    )


def boxes_column(pictures):
    return LazyColumn.from_array(np.array([magenta_boxes(picture) for picture in pictures]))


@pytest.mark.parametrize("night", [False, True])
@pytest.mark.parametrize("zoom", [1, 2.5])
def test_vehicles_are_found_in_new_places_by_day_and_night_at_any_size(finder, night, zoom):
    vehicles_px = [(101, 24, 133, 44), (150, 90, 196, 120)]
    picture = shot(scenery(night=night), [*vehicles_px, PARKED_PX], 99)
    found = finder.find(cv2.resize(picture, None, fx=zoom, fy=zoom))
    assert overlaps(found, vehicles_px).min() > 0.7
    assert len(found.boxes) <= 3
    assert (np.diff(found.confidence) <= 0).all()
    assert not found.is_unfamiliar


def test_the_network_finds_a_vehicle_that_never_moved_and_not_its_ghost(taught):
    assert overlaps(taught.find(shot(scenery(), [PARKED_PX])), [PARKED_PX]) > 0.7
    assert taught.find(shot(scenery(), [])).boxes.shape == (0, 4)


def test_another_scene_or_a_turned_camera_is_unfamiliar_and_a_near_bus_is_not(subtraction):
    assert subtraction.find(shot(scenery(seed=1), [])).is_unfamiliar
    assert subtraction.find(np.roll(shot(scenery(), []), 20, axis=1)).is_unfamiliar
    assert not subtraction.find(shot(scenery(), [(0, 30, 170, 140)])).is_unfamiliar


def test_night_is_familiar_to_a_finder_that_saw_only_day(pictures):
    assert not fit_box_finder(pictures[:24], NO_TEACHER, 0).finder.find(pictures[-1]).is_unfamiliar


@pytest.mark.parametrize("level", [0, 3, 128, 255])
def test_a_blank_picture_is_a_failure(subtraction, level):
    assert subtraction.find(np.full((HEIGHT, WIDTH, 3), level, np.uint8)) is None


def test_a_finder_is_stored_and_copied_whole(finder, pictures):
    found = finder.find(pictures[3])
    values, arrays = finder.stored()
    restored = BoxFinder.restored(json.loads(json.dumps(values)), arrays, "model")
    for other in (restored, copy.deepcopy(finder), pickle.loads(pickle.dumps(finder))):
        np.testing.assert_array_equal(other.find(pictures[3]).boxes, found.boxes)


def test_a_damaged_finder_is_refused(taught, pictures):
    values, arrays = taught.stored()
    with pytest.raises(BeamsightError, match=r"^model: background"):
        BoxFinder.restored(values, arrays | {"background.noise": np.ones((3, 3))}, "model")
    cut = BoxFinder.restored(values, arrays | {"graph": arrays["graph"][:999]}, "model")
    with pytest.raises(BeamsightError, match="camera's network"):
        cut.find(pictures[0])


def test_masks_are_read_exactly_and_need_no_teacher(no_download):
    masks = np.zeros((12, HEIGHT, WIDTH, 3), np.uint8)
    for frame, mask in enumerate(masks):
        mask[60:80, 16 * frame : 16 * frame + 40] = 255
    fitted = fit_box_finder(masks, CameraSettings(), 0)
    found = fitted.finder.find(masks[5])
    np.testing.assert_allclose(corners_of(found.boxes), shares([(80, 60, 120, 80)]), atol=1e-6)
    assert (fitted.note, no_download, found.is_unfamiliar) == (None, [], False)


@pytest.mark.parametrize("shape", [(1, 2), (9, 700), (333, 77)])
def test_any_aspect_can_be_fitted(shape):
    noise = np.random.default_rng(0).integers(50, 256, (*shape, 3), np.uint8)
    assert fit_box_finder([noise], NO_TEACHER, 0).finder.find(noise).boxes.shape == (0, 4)


def test_damaged_pictures_are_passed_over(pictures):
    black = np.zeros_like(pictures[0])
    finder = fit_box_finder([None, black, *pictures[:20], None], NO_TEACHER, 0).finder
    assert overlaps(finder.find(pictures[21]), traffic(21)).min() > 0.7
    for useless in ([], [None, black]):
        with pytest.raises(BeamsightError, match="missing, damaged or blank"):
            fit_box_finder(useless, NO_TEACHER, 0)


def test_the_seed_decides_the_network(pictures):
    recording = recording_of(pictures[:6], boxes=boxes_column(pictures[:6]))
    first, again, other = (
        fit_to_recording(recording, CameraSettings(steps=3), seed).finder.graph.tobytes()
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_boxes_teach_only_if_they_are_every_vehicles(pictures, no_download):
    recording = recording_of(pictures[:6], boxes=boxes_column(pictures[:6]))
    assert fit_to_recording(recording, BRIEF, 0).finder.graph is not None
    assert fit_to_recording(recording, CameraSettings(teacher="background"), 0).finder.graph is None
    assert not no_download
    fitted = fit_to_recording(replace(recording, target_given=("boxes",)), BRIEF, 0)
    assert fitted.finder.graph is None
    assert no_download == ["facebook/detr-resnet-50"]
    assert "out of reach" in fitted.note


def test_nothing_is_downloaded_for_simulated_pictures(pictures, no_download):
    fitted = fit_to_recording(recording_of(pictures[:6], notes=(SIMULATED_NOTE,)), BRIEF, 0)
    assert "background subtraction" in fitted.note
    assert not no_download


def test_without_torch_the_default_says_what_to_install():
    script = """
import sys
sys.modules["torch"] = None
import numpy as np
from beamsight.perception.camera.settings import CameraSettings
from beamsight.training.camera.fit import fit_box_finder
picture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
print(fit_box_finder([picture], CameraSettings(), 0).note)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'beamsight[teacher]'" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("teacher", "cause"),
    [
        ("some/model", "out of reach"),
        ("no_such_module:find", "No module named"),
        ("mine:in_pixels", "shares of the picture"),
        ("mine:failing", "division by zero"),
        ("mine:blind", "fewer than 10 road users"),
    ],
)
def test_a_named_teacher_that_fails_is_an_error(pictures, monkeypatch, teacher, cause):
    mine = type(sys)("mine")
    mine.in_pixels, mine.failing, mine.blind = (
        lambda _: [[9, 9, 4, 4]],
        lambda _: 1 / 0,
        lambda _: [],
    )
    monkeypatch.setitem(sys.modules, "mine", mine)
    with pytest.raises(BeamsightError, match=cause):
        fit_box_finder(pictures[:4], CameraSettings(teacher=teacher), 0)


def test_a_transformers_folder_teaches_its_road_users_only(tmp_path, pictures, monkeypatch):
    """A detector whose every query answers with one known box, of one class."""
    transformers = pytest.importorskip("transformers")
    import torch

    monkeypatch.undo()
    config = transformers.YolosConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    config.id2label = {0: "car", 1: "kite"}
    model, box = transformers.YolosForObjectDetection(config), [0.3, 0.6, 0.2, 0.1]
    transformers.YolosImageProcessor().save_pretrained(tmp_path)
    for logits, expected in (([30.0, 0, 0], [box]), ([0, 30.0, 0], np.zeros((0, 4)))):
        model.class_labels_classifier.layers[-1].bias.data = torch.tensor(logits)
        model.bbox_predictor.layers[-1].bias.data = torch.tensor(box).logit()
        model.save_pretrained(tmp_path)
        found = teachers.load_teacher(str(tmp_path), 0.75)(pictures[0])
        np.testing.assert_allclose(found, expected, atol=0.01)
    (tmp_path / "model.safetensors").write_text("damaged")
    with pytest.raises(BeamsightError, match="cannot be had"):
        teachers.load_teacher(str(tmp_path), 0.75)


def test_decoding_gives_back_the_boxes_of_perfect_cells():
    vehicles_px = [(11.5, 20, 50, 43), (100, 61, 201, 150)]
    wanted = targets(Labelled(np.zeros((HEIGHT, WIDTH, 4), np.uint8), np.array(vehicles_px)))
    cells = np.vstack([8 * wanted[:1] - 4, np.log(wanted[1:5].clip(1e-3))])
    np.testing.assert_allclose(decoded(cells)[0], shares(vehicles_px), atol=1e-5)


def test_overlaps_and_duplicates():
    corners = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [2, 0, 4, 2.0]])
    np.testing.assert_allclose(iou(corners[:1], corners), [[1, 1 / 3, 0]])
    assert without_duplicates(corners, np.array([0.9, 0.8, 0.7]), 0.3).tolist() == [0, 2]
    assert without_duplicates(corners, np.array([0.8, 0.9, 0.7]), 0.3).tolist() == [1]


def test_a_real_car_is_followed_at_night(real_data):
    files = sorted((real_data / "scenario5-frames").glob("*.jpg"))
    frames = [decode_image(file.read_bytes()) for file in files]
    finder = fit_box_finder(frames, NO_TEACHER, 0).finder
    found = [finder.find(frame) for frame in frames]
    # The largest box is the car's if it crosses the picture steadily.
    middles = [each.boxes[0, 0] for each in found]
    assert abs(np.corrcoef(middles, np.arange(len(frames)))[0, 1]) > 0.97
    assert not any(each.is_unfamiliar for each in found)


def test_real_masks_give_their_outlines(real_data):
    with zipfile.ZipFile(real_data / "scenario5.zip") as archive:
        names = sorted(n for n in archive.namelist() if "/masks/" in n and n.endswith(".jpg"))[::40]
        masks = [decode_image(archive.read(name)) for name in names]
    finder = fit_box_finder(masks, CameraSettings(), 0).finder
    errors = []
    for mask in masks:
        x, y, width, height = cv2.boundingRect((mask[..., 0] > 127).view(np.uint8))
        outline = np.array([[x, y, x + width, y + height]]) / (2 * mask.shape[1::-1])
        errors.append(np.abs(outline - corners_of(finder.find(mask).boxes[:1]))[0])
    # Subtraction works on 240 by 136 pixels, and each edge should be right to one of them.
    assert (np.quantile(errors, 0.9, axis=0) * (240, 136, 240, 136) <= 1).all()
