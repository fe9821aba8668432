"""A point cloud's file to the (point, 4) array of x, y, z and intensity that `Frame` holds."""

import io
import re

import numpy as np
from jaxtyping import Float32

from beamsight.formats.matlab import decode_mat
from beamsight.formats.source import expecting
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import ARRAY_VALUES, CLOUD_POINTS, POINT_VALUES

Cloud = Float32[np.ndarray, "point 4"]

_PLY_COUNT = re.compile(rb"(?m)^(element[ \t]+\S+[ \t]+)(\d{1,30})")


@expecting("a whole PLY file whose vertices have x, y and z")
def decode_ply(content: bytes) -> Cloud:
    from plyfile import PlyData, PlyListProperty

    end = re.search(rb"end_header[ \t]*(\r\n|\r|\n|\Z)", content)
    header = content[: end.end()] if end else content
    counts = [int(count) for _, count in _PLY_COUNT.findall(header)]
    CLOUD_POINTS.check(max(counts))
    # With no rows declared, plyfile reads the header alone. It would read rows one by one in
    # Python, so NumPy takes a plain table of vertices.
    layout = PlyData.read(io.BytesIO(_PLY_COUNT.sub(rb"\g<1>0", header)))
    vertex, body = layout["vertex"], content[len(header) :]
    if layout.elements[0] is not vertex or any(
        isinstance(each, PlyListProperty) for each in vertex.properties
    ):
        return _from_records(PlyData.read(io.BytesIO(content))["vertex"].data)
    if layout.text:
        names = [each.name for each in vertex.properties]
        return _from_text(body, names, counts[0])
    return _from_records(np.frombuffer(body, vertex.dtype(layout.byte_order), counts[0]))


@expecting("a whole PCD file whose points have x, y and z")
def decode_pcd(content: bytes) -> Cloud:
    """By the Point Cloud Library's description, "The PCD (Point Cloud Data) file format"."""
    from pypcd4 import MetaData, PointCloud

    end = re.search(rb"(?m)^DATA[ \t]+\w+[ \t]*(\r?\n|\Z)", content)
    text, body = (content[: end.end()], content[end.end() :]) if end else (content, b"")
    lines = (line.split() for line in text.decode("utf-8-sig", "replace").splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    if "POINTS" in header:
        points = int(header["POINTS"][0])
    else:
        points = int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0])
    CLOUD_POINTS.check(points)
    names = header["FIELDS"]
    counts = [int(count) for count in header.get("COUNT", ["1"] * len(names))]
    POINT_VALUES.check(sum(counts))
    ARRAY_VALUES.check(points * sum(counts))
    if header["DATA"] == ["ascii"]:
        return _from_text(body, np.repeat(names, counts).tolist(), points)
    # pypcd4 takes only version 0.7's header, and no field of count 0, which drivers pad with.
    fields = [
        (f"padding{place}" if name == "_" else name, size, kind, count)
        for place, (name, size, kind, count) in enumerate(
            zip(names, header["SIZE"], header["TYPE"], counts, strict=True)
        )
        if count
    ]
    columns = dict(zip(("fields", "size", "type", "count"), zip(*fields, strict=True), strict=True))
    extent = {"points": points, "width": points, "data": header["DATA"][0]}
    tidy = MetaData.model_validate(columns | extent).compose_header()
    cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(tidy.encode() + body)))
    _check_whole(len(cloud.pc_data), points)
    return _from_records(cloud.pc_data)


def decode_mat_cloud(content: bytes) -> Cloud:
    """Points, or with two columns a planar scan of range in metres and angle in radians."""
    points = np.asarray(decode_mat(content, "data")["data"])
    if points.shape[1:] == (2,):
        range_m, angle_rad = points.T
        points = np.column_stack([np.cos(angle_rad), np.sin(angle_rad)]) * range_m[:, None]
    return cloud_from_points(points)


def cloud_from_points(points: np.ndarray) -> Cloud:
    """Pad to (point, 4) with zeros, and drop the rays that had no return."""
    if not points.size:
        return np.zeros((0, 4), np.float32)
    if points.ndim != 2 or not 2 <= points.shape[1] <= 4 or points.dtype.kind not in "fiu":
        raise BeamsightError(f"holds {points.dtype} of shape {points.shape}, not (point, 3 or 4)")
    CLOUD_POINTS.check(len(points))
    cloud = np.zeros((len(points), 4), np.float32)
    cloud[:, : points.shape[1]] = points
    cloud[~np.isfinite(cloud[:, 3]), 3] = 0  # A point whose intensity is unknown is still there.
    # By columns, since NumPy is slow to reduce along so short an axis.
    x_m, y_m, z_m = np.abs(cloud.T[:3])
    size_m = x_m + y_m + z_m
    return cloud.compress((size_m > 0) & (size_m < np.inf), axis=0)


def _wanted(names: list[str]) -> list[int]:
    """The places of x, y, z and, if it is there, the intensity."""
    names = [name.lower() for name in names]
    return [names.index(name) for name in ("x", "y", "z", *({"intensity"} & set(names)))]


def _from_records(records: np.ndarray) -> Cloud:
    names = list(records.dtype.names or ())
    return cloud_from_points(np.column_stack([records[names[n]] for n in _wanted(names)]))


def _from_text(body: bytes, names: list[str], points: int) -> Cloud:
    lines = list(filter(bytes.strip, body.splitlines()))[:points]
    _check_whole(len(lines), points)
    table = np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, len(names)))
    return cloud_from_points(table.reshape(points, len(names))[:, _wanted(names)])


def _check_whole(found: int, declared: int) -> None:
    if found != declared:
        raise BeamsightError(f"holds {found} of its {declared} points")
