"""A sensor file's bytes to the array that `Frame` holds.

Each library is imported on first use, since most commands decode none of these.
"""

import io
import math
import posixpath
from collections.abc import Callable
from functools import partial

import numpy as np

from beamsight.formats.clouds import cloud_from_points, decode_mat_cloud, decode_pcd, decode_ply
from beamsight.formats.matlab import decode_mat
from beamsight.formats.source import Source, expecting
from beamsight.recording.frame import checked_scene
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.support.limits import ARRAY_VALUES, IMAGE_PIXELS


@expecting("a whole JPEG or PNG image")
def decode_image(content: bytes) -> np.ndarray:
    import cv2
    from PIL import JpegImagePlugin, PngImagePlugin

    # These read the header alone, and let no other format through to OpenCV.
    header = (
        PngImagePlugin.PngImageFile if content[1:4] == b"PNG" else JpegImagePlugin.JpegImageFile
    )
    IMAGE_PIXELS.check(math.prod(header(io.BytesIO(content)).size))
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise ValueError("OpenCV gave no image")
    return image


@expecting("a whole .npy file of numbers")
def decode_npy(content: bytes) -> np.ndarray:
    """Its size is checked from the header, and nothing is unpickled."""
    file, npy = io.BytesIO(content), np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, by_columns, kind = read_header(file)
    ARRAY_VALUES.check(math.prod(shape))
    values = np.frombuffer(content, kind, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if by_columns else "C").copy()


@expecting("a line for each box, with its class and four numbers")
def decode_yolo_boxes(content: bytes) -> np.ndarray:
    """The class and the order can give the target away, so both are dropped."""
    lines = [line.split()[1:5] for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    boxes = np.array(lines, dtype=np.float32).reshape(len(lines), 4)
    return boxes[np.lexsort(boxes.T[::-1])]


def decode_npy_cloud(content: bytes) -> np.ndarray:
    return cloud_from_points(decode_npy(content))


def decode_npy_radar(content: bytes) -> np.ndarray:
    """A raw cube, or a list of detections."""
    values = decode_npy(content)
    if values.shape[3:] == (2,) and not np.iscomplexobj(values):  # I and Q side by side.
        values = values.astype(np.float32, order="C").view(np.complex64)[..., 0]
    return checked_scene("radar", values)


def decode_mat_radar(content: bytes) -> np.ndarray:
    return checked_scene("radar", decode_mat(content, "data")["data"])


DECODERS: dict[str, dict[str, Callable[[bytes], np.ndarray]]] = {
    "camera": {".jpg": decode_image, ".jpeg": decode_image, ".png": decode_image},
    "boxes": {".txt": decode_yolo_boxes},
    "lidar": {
        ".ply": decode_ply,
        ".pcd": decode_pcd,
        ".mat": decode_mat_cloud,
        ".npy": decode_npy_cloud,
    },
    "radar": {".npy": decode_npy_radar, ".mat": decode_mat_radar},
}


def scene_column(
    source: Source, sensor: str, names: list[str | None]
) -> tuple[LazyColumn | None, list[Problem]]:
    """A scene sensor from one file name a row. If none of its files is there, it is absent."""
    keys, problems = present_files(source, sensor, names)
    if not any(keys):
        return None, []

    return LazyColumn(np.array(keys, object), partial(read_scene_file, source, sensor)), problems


def read_scene_file(source: Source, sensor: str, name: str) -> np.ndarray:
    return source.decode(name, partial(_decode, sensor, posixpath.splitext(name)[1].lower()))


def present_files(
    source: Source, sensor: str, names: list[str | None]
) -> tuple[list[str | None], list[Problem]]:
    """`names` with None for each file that is not there, and the problem that counts those."""
    missing = [name for name in dict.fromkeys(names) if name and not source.has(name)]
    gone = set(missing)
    problems = [Problem("missing file", sensor, len(missing), missing[0])] if missing else []
    return [None if name in gone else name for name in names], problems


def _decode(sensor: str, suffix: str, content: bytes) -> np.ndarray:
    if suffix not in DECODERS[sensor]:
        raise ValueError(f"a {sensor} file must end in {' or '.join(DECODERS[sensor])}")
    return DECODERS[sensor][suffix](content)
