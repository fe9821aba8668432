"""How the camera's detector is fitted."""

from pydantic import Field

from beamsight.support.settings import Settings

AUTO, NO_TEACHER = "auto", "none"
DEFAULT_TEACHER = "facebook/detr-resnet-50"


class CameraSettings(Settings):
    teacher: str = Field(AUTO, min_length=1)
    """What labels the frames: "auto", "none", an object detector's folder or name on the Hugging
    Face Hub, or `package.module:function`."""
    teacher_frames: int = Field(60, ge=1, le=2000)
    """The most frames that the teacher is shown."""
    steps: int | None = Field(None, ge=1)
    """Of the network's training. None chooses by the teacher and the number of frames."""
