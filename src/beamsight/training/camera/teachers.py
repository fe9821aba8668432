"""Large, slow detectors that label a few frames for the small one to learn from."""

import pkgutil
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from jaxtyping import Float

from beamsight.perception.camera.background import Picture
from beamsight.perception.camera.overlap import area, boxes_of, without_duplicates
from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.logs import quiet

INSTALL = "pip install 'beamsight[teacher]'"
ROAD_USERS = {"person", "pedestrian", "bicycle", "cyclist", "motorcycle", "motorbike"}
ROAD_USERS |= {"car", "van", "bus", "truck", "vehicle"}
DUPLICATE_IOU = 0.6
"""A van is often reported twice, as a car and as a truck."""
MOST_ENLARGEMENT = 2
"""A small picture gains little from more, and the time grows with the area."""
_FUNCTION = re.compile(r"[\w.]+:[\w.]+")

Boxes = Float[np.ndarray, "box 4"]
Teacher = Callable[[Picture], Boxes]
"""From an RGB picture to centre x, centre y, width and height, as shares of it."""


def has_extra() -> bool:
    return all(find_spec(name) for name in ("torch", "torchvision", "timm", "transformers"))


def load_teacher(name: str, least_confidence: float) -> Teacher:
    """A user's `package.module:function`, or a Transformers model by its folder or Hub name."""
    if _FUNCTION.fullmatch(name):
        return _own_function(name)
    if not has_extra():
        raise BeamsightError(f"the camera's teacher {name} needs an extra: {INSTALL}")
    return PretrainedDetector(name, least_confidence)


def _own_function(name: str) -> Teacher:
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise BeamsightError(f"the camera's teacher {name}: {one_line(error)}") from error

    def teacher(picture: Picture) -> Boxes:
        try:
            boxes = np.asarray(function(picture.copy()), float)
        except Exception as error:
            raise BeamsightError(f"the camera's teacher {name}: {one_line(error)}") from error
        if boxes.size and not (boxes.shape[1:] == (4,) and ((boxes >= 0) & (boxes <= 1)).all()):
            raise BeamsightError(
                f"the camera's teacher {name} must return (box, 4) centre x, centre y, width and "
                "height as shares of the picture, from 0 to 1"
            )
        return boxes.reshape(-1, 4)

    return teacher


class PretrainedDetector:
    """Any object detector of Transformers whose classes name road users, as COCO's do."""

    def __init__(self, name: str, least_confidence: float) -> None:
        import transformers

        from beamsight.training.camera.network import has_bfloat16

        transformers.logging.disable_progress_bar()
        try:
            with quiet("transformers", "huggingface_hub"):
                # Neither the repository's code nor a pickle is ever run.
                self._processor = transformers.AutoImageProcessor.from_pretrained(
                    name, trust_remote_code=False
                )
                self._model = transformers.AutoModelForObjectDetection.from_pretrained(
                    name, trust_remote_code=False, use_safetensors=True
                ).eval()
        except Exception as error:  # The Hub's, the network's and the files' errors share no base.
            cause = one_line(error).split(". ")[0]
            raise BeamsightError(f"the camera's teacher {name} cannot be had: {cause}") from error
        self._least_confidence = least_confidence
        classes = self._model.config.id2label
        self._road_users = [key for key, label in classes.items() if label.lower() in ROAD_USERS]
        if not self._road_users:
            raise BeamsightError(f"the camera's teacher {name} has no class such as car or bus")
        if has_bfloat16() and self._model.config.model_type == "detr":
            _in_bfloat16(self._model.model.backbone.model)

    def __call__(self, picture: Picture) -> Boxes:
        import torch

        size = dict(self._processor.size)
        if size.get("shortest_edge"):
            most_px = MOST_ENLARGEMENT * min(picture.shape[:2])
            size["shortest_edge"] = min(size["shortest_edge"], most_px)
        inputs = self._processor(
            images=picture.copy(), size=size, input_data_format="channels_last", return_tensors="pt"
        )
        with torch.inference_mode():
            outputs = self._model(**inputs)
        [found] = self._processor.post_process_object_detection(outputs, self._least_confidence)
        corners, confidence = found["boxes"].numpy().clip(0, 1), found["scores"].numpy()
        wanted = np.isin(found["labels"].numpy(), self._road_users) & (area(corners) > 0)
        corners, confidence = corners[wanted], confidence[wanted]
        return boxes_of(corners[without_duplicates(corners, confidence, DUPLICATE_IOU)])


def _in_bfloat16(backbone: Any) -> None:
    """The backbone takes most of the time. The rest stays in float32, or the boxes would be
    rounded to several pixels."""
    import torch

    backbone.to(torch.bfloat16, memory_format=torch.channels_last)
    backbone.register_forward_pre_hook(
        lambda _, given: given[0].to(torch.bfloat16, memory_format=torch.channels_last)
    )
    backbone.register_forward_hook(lambda _, given, maps: [each.float() for each in maps])
