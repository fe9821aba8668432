"""The settings of `kalman`, apart from its slow imports."""

from pydantic import Field, PositiveInt

from beamsight.perception.camera.settings import CameraSettings
from beamsight.support.settings import Settings

_CAMERA = CameraSettings()


class KalmanSettings(Settings):
    gnss_error95_m: float = Field(default=5.0, ge=0)
    """The vehicles' GNSS error, where no label measures it."""
    teacher: str = Field(default=_CAMERA.teacher, min_length=1)
    teacher_frames: PositiveInt = _CAMERA.teacher_frames
    teacher_confidence: float = Field(default=_CAMERA.teacher_confidence, gt=0, lt=1)
    camera_steps: PositiveInt | None = None
    """Those four are the fields of `CameraSettings`."""

    @property
    def camera(self) -> CameraSettings:
        given = self.model_dump(include={"teacher", "teacher_frames", "teacher_confidence"})
        return CameraSettings.checked(given | {"steps": self.camera_steps}, "settings")
