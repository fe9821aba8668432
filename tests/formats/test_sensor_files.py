"""Point clouds, MATLAB files and radar detections, as their usual writers save them."""

import io
import struct
import tracemalloc
import zlib

import h5py
import numpy as np
import pytest
from deepverse_files import in_sight, write_scenario
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud
from scipy.io import loadmat, savemat

import beamsight
from beamsight import BeamsightError, Stream
from beamsight.formats.decoders import DECODERS
from beamsight.formats.matlab import decode_mat
from beamsight.recording.frame import checked_scene
from beamsight.support.limits import TooLargeError

POINTS = np.array([[1, 2, 3, 10], [4, 5, 6, 20]], np.float32)


def pcd(body=b"1 2 3 10\n4 5 6 20\n", newline="\n", **changes):
    header = {"VERSION": "0.7", "FIELDS": "x y z intensity", "SIZE": "4 4 4 4", "TYPE": "F F F F"}
    header |= {"COUNT": "1 1 1 1", "WIDTH": 2, "HEIGHT": 1, "POINTS": 2, "DATA": "ascii"} | changes
    lines = [f"{key} {value}{newline}" for key, value in header.items() if value is not None]
    return "".join(["# A comment", newline, *lines]).encode() + body


def compressed_pcd():
    cloud = PointCloud.from_xyzi_points(POINTS)
    cloud.save(content := io.BytesIO(), Encoding.BINARY_COMPRESSED)
    return content.getvalue()


def ply(*, with_list=False, after_faces=False, points=POINTS, **options):
    kinds = [("x", "f8"), ("y", "f8"), ("z", "f8"), ("intensity", "u2")]
    rows = [(*point, *[np.arange(n + 1)] * with_list) for n, point in enumerate(points)]
    vertex = PlyElement.describe(np.array(rows, kinds + [("view", "O")] * with_list), "vertex")
    face = PlyElement.describe(np.array([([0, 1, 0],)], [("vertex_indices", "i4", 3)]), "face")
    PlyData([face, vertex] if after_faces else [vertex, face], **options).write(
        file := io.BytesIO()
    )
    return file.getvalue()


def mat(**variables):
    savemat(content := io.BytesIO(), variables, do_compression=True)
    return content.getvalue()


def mat_7_3(**variables):
    """As MATLAB's `save -v7.3` lays out what SciPy has read from an older file."""

    def put(group, name, value):
        value = np.atleast_2d(value)
        if value.dtype.names:
            node, kind = group.create_group(name), "struct"
            for field in value.dtype.names:
                if value.size == 1:
                    put(node, field, value[field].item())
                else:
                    node[field] = references(value[field])
        elif value.dtype == object:
            node, kind = group.create_dataset(name, data=references(value)), "cell"
        elif value.dtype.kind == "U":
            codes = np.array([[ord(letter)] for letter in value.item()], "u2")
            node, kind = group.create_dataset(name, data=codes), "char"
        else:
            if np.iscomplexobj(value):
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            node, kind = group.create_dataset(name, data=value.T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    def references(cells):
        store = root.require_group("#refs#")
        own = [put(store, str(next(names)), cell).ref for cell in cells.ravel("F")]
        return np.array(own, h5py.ref_dtype).reshape(cells.shape[::-1])

    names = iter(range(10_000))
    with h5py.File(content := io.BytesIO(), "w", userblock_size=512) as root:
        for name, value in variables.items():
            if not name.startswith("__"):
                put(root, name, value)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + content.getvalue()[128:]


PADDED = b"".join(x[:3].tobytes() + bytes(4) + x[3:].tobytes() + bytes(12) for x in POINTS)
CLOUDS = {
    "aligned.pcd": pcd(b" 1  2\t3  10 \r\n4  5  6  20 \r\n\r\n", newline="\r\n"),
    "old.pcd": pcd(VERSION=".5", COUNT=None, POINTS=None),
    "binary.pcd": pcd(POINTS.tobytes() + bytes(50), VERSION=".6", DATA="binary"),
    "compressed.pcd": compressed_pcd(),
    "padded.pcd": pcd(
        PADDED,
        FIELDS="x y z _ intensity _ _",
        SIZE="4 4 4 1 4 1 1",
        TYPE="F F F U F U U",
        COUNT="1 1 1 4 1 0 12",
        DATA="binary",
    ),
    "no return.pcd": pcd(b"1 2 3 10\nnan nan nan 0\n0 0 0 0\n4 5 6 20\n", POINTS=4, WIDTH=4),
    "text.ply": ply(text=True),
    "windows.ply": ply(text=True).replace(b"\n", b"\r\n"),
    "big-endian.ply": ply(byte_order=">"),
    "list.ply": ply(with_list=True),
    "text list.ply": ply(with_list=True, text=True),
    "faces first.ply": ply(after_faces=True),
    "points.mat": mat(data=POINTS),
    "hdf5.mat": mat_7_3(data=POINTS),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_gives_its_points_or_if_cut_short_a_line_of_ours(name):
    decode, content = DECODERS["lidar"][name[-4:]], CLOUDS[name]
    np.testing.assert_array_equal(decode(content), POINTS, strict=True)
    for length in (0, 30, len(content) // 2):
        with pytest.raises(BeamsightError, match=r"^(expected a whole|holds \d of its)"):
            decode(content[:length])


def test_a_cloud_may_have_no_intensity_one_point_or_none():
    decode_pcd, decode_ply = DECODERS["lidar"][".pcd"], DECODERS["lidar"][".ply"]
    assert decode_pcd(pcd(b"1 2 3 nan\n", POINTS=1, WIDTH=1)).tolist() == [[1, 2, 3, 0]]
    assert decode_pcd(pcd(b"", POINTS=0, WIDTH=0)).shape == (0, 4)
    assert decode_ply(ply(points=[], text=True)).shape == (0, 4)


def test_a_scenario_in_matlab_7_3_reads_as_in_the_older_version(tmp_path):
    scenes = [{"van": in_sight([3, 20, -2]), 7: in_sight([-5, 9, -2])}] * 2
    scenes = [{str(name): link for name, link in scene.items()} for scene in scenes]
    older = beamsight.load(write_scenario(tmp_path, [*scenes, {"van": in_sight([1, 9, 0])}]))
    for path in tmp_path.rglob("*.mat"):
        path.write_bytes(mat_7_3(**loadmat(path)))
    newer = beamsight.load(tmp_path)
    assert newer.vehicle.tolist() == ["van", "7", "van", "7", "van"]
    for column in ("time_s", "position_m", "power_db"):
        np.testing.assert_array_equal(getattr(newer, column), getattr(older, column))


def test_complex_cubes_and_arrays_of_structs_in_either_version():
    cube = np.arange(24).reshape(2, 3, 4) * (1 + 2j)
    structs = np.array([[(1.0, "a"), (2.0, "bc")]], [("x", "O"), ("id", "O")])
    older = mat(data=cube, structs=structs)
    for content in (older, mat_7_3(**loadmat(io.BytesIO(older)))):
        np.testing.assert_array_equal(DECODERS["radar"][".mat"](content), cube)
        read = decode_mat(content, "structs")["structs"]
        assert [(each["x"].item(), each["id"]) for each in read] == [(1, "a"), (2, "bc")]


def test_an_array_inside_a_cell_obeys_the_limit_before_it_is_unpacked():
    cell = np.empty((1, 1), object)
    cell[0, 0] = {"p": np.zeros((3, 7))}
    savemat(content := io.BytesIO(), {"data": cell})
    header, element = content.getvalue()[:128], content.getvalue()[128:]
    element = element.replace(struct.pack("<ii", 3, 7), struct.pack("<ii", 20_000, 10_000))
    packed = zlib.compress(element + bytes(20_000_000), 1)
    with h5py.File(hdf5 := io.BytesIO(mat_7_3(**loadmat(content))), "r+") as root:
        del root["#refs#/0/p"]
        root["#refs#/0"].create_dataset("p", (20_000, 10_000), "f8", compression="gzip")
    for content in (header + struct.pack("<II", 15, len(packed)) + packed, hdf5.getvalue()):
        tracemalloc.start()
        with pytest.raises(TooLargeError, match=r"has 200,000,00\d values"):
            decode_mat(content, "data")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
        tracemalloc.stop()


@pytest.mark.parametrize("as_link", [True, False])
def test_a_matlab_file_cannot_take_its_values_from_another_file(tmp_path, as_link):
    (other := tmp_path / "other.mat").write_bytes(mat_7_3(data=POINTS))
    with h5py.File(content := io.BytesIO(mat_7_3()), "r+") as root:
        if as_link:
            root["data"] = h5py.ExternalLink(other, "data")
        else:
            root.create_dataset("data", (4, 2), "f4", external=[(str(other), 0, 32)])
    with pytest.raises(BeamsightError, match="which MATLAB never"):
        decode_mat(content.getvalue(), "data")


@pytest.mark.parametrize(
    ("identifier", "folder", "is_other"),
    [
        ("[3]", "cam3", False),
        ("13", "cam13", False),
        ('["cam3"]', "cam3", False),
        ("[2]", "cam1", True),
    ],
)
def test_deepverse_takes_the_camera_that_its_config_names(tmp_path, identifier, folder, is_other):
    write_scenario(tmp_path, [{"van": in_sight([3, 20, -2])}])
    with (tmp_path / "param/config.m").open("a") as config:
        config.write(f"dv.camera_id = {identifier};\n")
    for name in ("cam1", "cam13", "cam3"):
        (tmp_path / "RGB_images" / name).mkdir(parents=True)
        (tmp_path / "RGB_images" / name / "0.jpg").touch()
    read = beamsight.load(tmp_path)
    assert read.camera.keys[0] == f"RGB_images/{folder}/0.jpg"
    assert [each.example for each in read.problems] == ["cam1 is read in place of 2"] * is_other


def test_radar_detections_come_back_from_a_stream_through_a_saved_recording(tmp_path):
    seen = [np.array([[20, -1.5, -6.25], [4, 2, 1]]), [], np.ones((3, 3), int)]
    radar = Stream([0.0, 0.1, 0.3], seen)
    made = beamsight.from_table({"time_s": [0.01, 0.11, 0.21, 0.31]}, radar=radar)
    first, empty, missing, last = (
        frame.radar
        for _, frame in beamsight.load(beamsight.save_recording(made, tmp_path)).frames()
    )
    np.testing.assert_array_equal(first, seen[0].astype(np.float32), strict=True)
    assert (empty.shape, missing, last.shape) == ((0, 3), None, (3, 3))


@pytest.mark.parametrize("wrong", [np.ones((2, 4)), np.ones((2, 3), complex), np.ones(3)])
def test_other_tables_are_no_radar_detections(wrong):
    with pytest.raises(BeamsightError, match=r"real \(detection, 3\)"):
        checked_scene("radar", wrong)
