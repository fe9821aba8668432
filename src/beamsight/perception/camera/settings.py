"""How the camera's detector is fitted."""

from pydantic import Field

from beamsight.support.settings import Settings

AUTO, NO_TEACHER, BACKGROUND = "auto", "none", "background"
DEFAULT_TEACHER = "facebook/detr-resnet-50"


class CameraSettings(Settings):
    teacher: str = Field(default=AUTO, min_length=1)
    """What labels the frames: an object detector's folder or name on the Hugging Face Hub, or
    `package.module:function`. "auto" takes the recording's own boxes, else `DEFAULT_TEACHER`.
    "none" takes only the recording's boxes. "background" trains no network."""
    teacher_confidence: float = Field(default=0.75, gt=0, lt=1)
    """The least score of a Hub model's box that is taken for a label."""
    teacher_frames: int = Field(default=60, ge=1, le=2000)
    """The most frames that the teacher is shown."""
    steps: int | None = Field(default=None, ge=1)
    """Of the network's training. None chooses by the teacher and the number of frames."""
