"""A sensor file's bytes to the array that `Frame` holds.

Each library is imported on first use, since most commands decode none of these.
"""

import io
import math
import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from beamsight.formats.source import Source
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.support.limits import ARRAY_VALUES, CLOUD_POINTS, IMAGE_PIXELS, TooLargeError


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
        raise ValueError("not a whole JPEG or PNG image")
    return image


def decode_npy(content: bytes) -> np.ndarray:
    """Its size is checked from the header, and nothing is unpickled."""
    file, npy = io.BytesIO(content), np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, by_columns, kind = read_header(file)
    ARRAY_VALUES.check(math.prod(shape))
    values = np.frombuffer(content, kind, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if by_columns else "C").copy()


def decode_mat(content: bytes, *required: str, **options: Any) -> dict[str, Any]:
    """The variables of a MATLAB file, which must include those `required`."""
    from scipy.io import loadmat, whosmat

    try:
        declared = whosmat(io.BytesIO(content))  # type: ignore[arg-type]
        ARRAY_VALUES.check(sum([math.prod(shape) for _, shape, _ in declared]))
        variables = loadmat(io.BytesIO(content), **options)  # type: ignore[arg-type]
    except TooLargeError:
        raise
    except Exception as error:  # SciPy raises every kind on damaged bytes.
        raise ValueError(
            f"expected a MATLAB file (up to v7) holding {' and '.join(required)}: {error}"
        ) from error
    if missing := [name for name in required if name not in variables]:
        raise ValueError(f"expected the variable {missing[0]}")
    return variables


def decode_yolo_boxes(content: bytes) -> np.ndarray:
    """The class and the order can give the target away, so both are dropped."""
    lines = [line.split()[1:5] for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    boxes = np.array(lines, dtype=np.float32).reshape(len(lines), 4)
    return boxes[np.lexsort(boxes.T[::-1])]


def decode_ply(content: bytes) -> np.ndarray:
    from trimesh.exchange.ply import load_ply

    _check_declared_points(content, rb"element\s+\w+")
    vertex = load_ply(io.BytesIO(content), skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    names = [name for name in ("x", "y", "z", "intensity") if name in vertex["properties"]]
    points = np.column_stack([vertex["data"][name] for name in names])
    if len(points) != vertex["length"]:
        raise ValueError(f"holds {len(points)} of its {vertex['length']} points")
    return cloud_from_points(points)


def decode_pcd(content: bytes) -> np.ndarray:
    from pypcd4 import PointCloud

    _check_declared_points(content, b"(?:POINTS|WIDTH|HEIGHT)")
    cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(content)))
    points = cloud.numpy(["x", "y", "z", *({"intensity"} & set(cloud.fields))])
    if len(points) != cloud.points:
        raise ValueError(f"holds {len(points)} of its {cloud.points} points")
    return cloud_from_points(points)


def decode_mat_scan(content: bytes) -> np.ndarray:
    """A planar scan of (range in metres, angle in radians) pairs."""
    range_m, angle_rad = decode_mat(content, "data")["data"].T
    return cloud_from_points(
        np.column_stack([np.cos(angle_rad), np.sin(angle_rad)]) * range_m[:, None]
    )


def decode_npy_cloud(content: bytes) -> np.ndarray:
    return cloud_from_points(decode_npy(content))


def decode_npy_cube(content: bytes) -> np.ndarray:
    cube = decode_npy(content)
    if cube.shape[3:] == (2,) and not np.iscomplexobj(cube):  # I and Q side by side.
        cube = cube.astype(np.float32, order="C").view(np.complex64)[..., 0]
    return _radar_cube(cube)


def decode_mat_cube(content: bytes) -> np.ndarray:
    return _radar_cube(decode_mat(content, "data")["data"])


def cloud_from_points(points: np.ndarray) -> np.ndarray:
    """Pad to (point, 4) with zeros, and drop the rays that had no return."""
    if points.ndim != 2 or not 2 <= points.shape[1] <= 4:
        raise ValueError(f"shape {points.shape} is not (point, 3 or 4)")
    CLOUD_POINTS.check(len(points))
    cloud = np.zeros((len(points), 4), np.float32)
    cloud[:, : points.shape[1]] = points
    # By columns, since NumPy is slow to reduce along so short an axis.
    x_m, y_m, z_m, intensity = np.abs(cloud.T)
    size_m = x_m + y_m + z_m
    return cloud.compress((size_m > 0) & (size_m + intensity < np.inf), axis=0)


def _check_declared_points(content: bytes, keyword: bytes) -> None:
    for count in re.findall(rb"(?m)^" + keyword + rb"\s+(\d{1,30})", content[:4096]):
        CLOUD_POINTS.check(int(count))


def _radar_cube(cube: np.ndarray) -> np.ndarray:
    if cube.ndim != 3:
        raise ValueError(f"shape {cube.shape} is not (antenna, sample, chirp)")
    return cube.astype(np.complex64, copy=False)


DECODERS: dict[str, dict[str, Callable[[bytes], np.ndarray]]] = {
    "camera": {".jpg": decode_image, ".jpeg": decode_image, ".png": decode_image},
    "boxes": {".txt": decode_yolo_boxes},
    "lidar": {
        ".ply": decode_ply,
        ".pcd": decode_pcd,
        ".mat": decode_mat_scan,
        ".npy": decode_npy_cloud,
    },
    "radar": {".npy": decode_npy_cube, ".mat": decode_mat_cube},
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
