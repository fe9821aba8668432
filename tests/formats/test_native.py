"""The native format: what is saved comes back, and version 1 opens for ever."""

import json
import shutil
from dataclasses import fields, replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beamsight.formats.native import read_context
from beamsight.formats.native.writer import Part, save_recording
from beamsight.formats.options import ReadOptions
from beamsight.formats.registry import read_recording
from beamsight.geometry.arrays import CsiLayout, PlanarArray
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NO_BEAM, Recording, best_beams
from beamsight.recording.survey import Pinhole, Survey
from beamsight.support.errors import BeamsightError

MANIFEST = "beamsight-recording.json"
LAYOUT = CsiLayout(
    array=PlanarArray(columns=3, rows=2, rotation_deg=(0, 5, -45)),
    carrier_hz=28e9,
    bandwidth_hz=1e8,
    num_subcarriers=64,
    subcarriers=(0, 5, 9),
)


def load(path, **options):
    return read_recording(path, ReadOptions(**options))


def everything(seed=0):
    """Two drives of two frames of two vehicles, with a gap in each column."""
    rng = np.random.default_rng(seed)

    def gapped(*shape):
        values = rng.normal(size=(8, *shape))
        values[rng.integers(8)] = np.nan
        return values

    def scene(make):
        return LazyColumn(
            np.array([0, 0, 1, 1, None, None, 2, 2]), [make(n) for n in range(3)].__getitem__
        )

    power_db = gapped(5)
    return Recording(
        name="mine",
        frame=np.array([7, 7, 9, 9, 7, 7, 2**60, 2**60]),
        drive=np.repeat([3, -1], 4),
        vehicle=np.array(["NA", "007", "NA", "007", 'bus "é", 2', "", "nan", "None"]),
        time_s=1.7e9 + gapped(),
        origin_deg=33 + gapped(2),
        gnss_deg=33 + gapped(2),
        power_db=power_db,
        best_beam=best_beams(power_db),
        num_beams=5,
        csi=LazyColumn.from_array((rng.normal(size=(8, 6, 3, 2)) @ (1, 1j)).astype(np.complex64)),
        csi_layout=LAYOUT,
        camera=scene(lambda n: rng.integers(256, size=(5 + n, 7, 3), dtype=np.uint8)),
        boxes=scene(lambda n: np.sort(rng.random((n, 4), np.float32), axis=0)),
        lidar=scene(lambda n: rng.random((5 * n, 4), np.float32)),
        # Whole numbers that fit 16 bits, then ones that do not, then fractions.
        radar=scene(
            lambda n: ((9, 1e5, 0.3)[n] * rng.integers(-9, 9, (2, 3, 2, 2)) @ (1, 1j)).astype("c8")
        ),
        target_given=("boxes",),
        position_m=gapped(3),
        position_reference="corrected track",
        blocked=np.array([0, 1, np.nan, 0, 0, 0, 1, 1]),
        block=np.repeat([1, 2], 4),
        published_split=np.repeat(["train", "test"], 4),
        problems=(Problem("no number", "sweep", 1, "frame 7"),),
        notes=("A note.",),
    )


def assert_same(loaded, saved):
    for field in fields(Recording):
        ours, theirs = getattr(loaded, field.name), getattr(saved, field.name)
        if isinstance(theirs, LazyColumn):
            for row in range(len(saved)):
                np.testing.assert_array_equal(ours.get(row), theirs.get(row), strict=True)
        elif isinstance(theirs, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, err_msg=field.name)
        elif field.name not in ("name", "path", "read_options"):
            assert ours == theirs, field.name


@pytest.fixture
def saved(tmp_path):
    return save_recording(everything(), tmp_path / "saved")


def test_every_column_comes_back_from_a_folder_its_index_or_a_zip(saved, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "saved")
    for path in (saved, saved / MANIFEST, archive):
        assert_same(load(path), everything())
    assert len(list(saved.glob("inputs/*/camera/*"))) == 3


OPTIONAL = [
    ("time_s",), ("origin_deg",), ("gnss_deg",), ("power_db",), ("power_db", "best_beam"),
    ("csi", "csi_layout"), ("camera",), ("boxes",), ("lidar",), ("radar",), ("blocked",),
    ("block",), ("published_split",),
]  # fmt: skip


@settings(max_examples=12)
@given(st.integers(0, 99), st.sets(st.sampled_from(OPTIONAL)))
def test_any_columns_may_be_absent_and_pieces_join_up(tmp_path_factory, seed, absent):
    recording = replace(everything(seed), **{name: None for names in absent for name in names})
    pieces = (recording.select(recording.drive == drive) for drive in (3, -1))
    assert_same(load(save_recording(pieces, tmp_path_factory.mktemp("pieces"))), recording)


def test_a_sensor_may_be_absent_from_one_piece(tmp_path):
    whole = everything()
    first, second = (whole.select(whole.drive == drive) for drive in (3, -1))
    second = replace(second, camera=None, gnss_deg=None, power_db=None, best_beam=None)
    loaded = load(save_recording([first, second], tmp_path / "out"))

    assert loaded.camera.get(0) is not None and loaded.camera.get(7) is None
    assert np.isnan(loaded.gnss_deg[4:]).all() and (loaded.best_beam[4:] == NO_BEAM).all()
    assert loaded.problems == whole.problems


def test_version_1_as_its_specification_spells_it_opens(tmp_path):
    """Never edit this test to suit the code: users hold files like these."""
    files = {
        MANIFEST: """{
            "format": "beamsight-recording", "version": 1, "parts": ["a"], "num_beams": 3,
            "simulated": true, "position_reference": "gnss", "target_given": ["boxes"],
            "notes": ["Rain."], "a key of a later release": 1,
            "problems": [{"kind": "damaged file", "sensor": "radar", "count": 2, "example": "x"}],
            "csi_layout": {
                "array": {"columns": 2, "rows": 1, "spacing_wavelengths": 0.5,
                          "rotation_deg": [0, 0, 90]},
                "carrier_hz": 6e10, "bandwidth_hz": 5e7, "num_subcarriers": 8, "subcarriers": [4],
                "array_height_m": 3.5},
            "site": {
                "array_height_m": 3.5,
                "sweep_array": {"position_m": [0, 0, 0], "rotation_deg": [0, 0, 90]},
                "camera": {"position_m": [0, 0, 1], "rotation_deg": [0, 0, 90],
                           "width_px": 4, "height_px": 2, "focal_px": 2},
                "lidar": {"position_m": [0, 0, 2], "rotation_deg": [0, 0, 0]},
                "radar": {"position_m": [0, 0, -1], "rotation_deg": [0, 0, 90],
                          "carrier_hz": 7.7e10, "slope_hz_per_s": 1.5e13,
                          "sample_rate_hz": 5e6, "chirp_period_s": 6e-5}}
        }""",
        "inputs/a/rows.csv": (
            "drive,frame,vehicle,time_s,rsu_latitude,rsu_longitude,latitude,longitude,best_beam,"
            "block,published_split,csi,camera,boxes,lidar,radar,a later column\n"
            "4,1,van,0.5,50,8,50.001,8,3,1,train,h.npy,i.png,b.txt,l.npy,r.npy,x\n"
            "4,2,van,0.6,50,8,,,,1,test,,,,,,\n"
        ),
        "inputs/a/b.txt": "0 0.5 0.25 0.125 0.75\n",
        "truth/a/labels.csv": (
            "drive,frame,vehicle,east_m,north_m,up_m,blocked,night\n"
            "4,2,van,4,5,,1,1\n4,1,van,1,2,-3,0,1\n"
        ),
        "truth/a/traffic.csv": (
            "drive,frame,vehicle,kind,heading_deg,speed_mps,east_m,north_m,length_m,width_m,height_m\n"
            "4,1,other,bus,90,3,7,8,12,2.5,3.2\n"
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    part = tmp_path / "inputs/a"
    np.save(part / "sweep_db.npy", [[-3.0, np.nan, -1.0], [-5.0, -4.0, -6.0]])
    np.save(part / "h.npy", np.array([[1j], [2]], np.complex64))
    np.save(part / "l.npy", np.array([[1, 2, 3, 40]], np.float32))
    np.save(part / "r.npy", np.array([[[[1, -2], [3, 4]]]], np.int16))
    cv2.imwrite(part / "i.png", np.full((2, 4, 3), (0, 0, 255), np.uint8))

    recording, context = load(tmp_path), read_context(tmp_path)
    (_, first), (_, second) = recording.frames()
    assert (first.time_s, first.links["van"].gnss) == (0.5, (50.001, 8))
    assert first.links["van"].csi.tolist() == [[1j], [2]]
    assert first.camera[0, 0].tolist() == [255, 0, 0]
    assert first.boxes.tolist() == [[0.5, 0.25, 0.125, 0.75]]
    assert first.lidar.tolist() == [[1, 2, 3, 40]]
    assert first.radar.tolist() == [[[1 - 2j, 3 + 4j]]]
    assert second.camera is None and second.links["van"].csi is None
    assert recording.best_beam.tolist() == [2, 1] and recording.blocked.tolist() == [0, 1]
    np.testing.assert_array_equal(recording.position_m, [[1, 2, -3], [4, 5, np.nan]])
    assert recording.gnss_m[0] == pytest.approx([0, 111.2], abs=0.1)
    assert recording.csi_layout.offsets_hz.tolist() == [25e6]
    assert recording.published_split.tolist() == ["train", "test"]
    assert (recording.position_reference, recording.target_given) == ("gnss", ("boxes",))
    assert "Rain." in recording.notes and recording.problems[0].count == 2
    assert context.simulated and context.night == {4: True}
    assert context.site.camera.project(np.array([1, 2, 1])) == pytest.approx([3, 1])
    assert context.traffic[["vehicle", "east_m"]].to_numpy().tolist() == [["other", 7]]


def test_without_its_truth_a_recording_keeps_its_inputs_and_has_no_labels(saved):
    shutil.rmtree(saved / "truth")
    assert_same(load(saved), replace(everything(), position_m=None, blocked=None))


def test_missing_and_damaged_files_cost_only_their_own_frames(saved, tmp_path):
    part = saved / "inputs/0001"
    (part / "camera/000001.png").unlink()
    (part / "csi/000001.npy").unlink()
    (part / "radar/000001.npy").write_bytes(b"\x93NUMPY")
    (part / "sweep_db.npy").write_bytes(b"")
    np.save(part / "csi/000002.npy", np.ones((2, 2), complex))
    shutil.rmtree(part / "boxes")
    recording = load(saved)

    assert {(p.kind, p.sensor, p.count) for p in recording.problems[1:]} == {
        ("missing file", "camera", 1),
        ("missing file", "csi", 1),
        ("damaged file", "sweep", 8),
    }
    assert "boxes" not in recording.sensors and recording.lidar.get(0) is not None
    for sensor in ("camera", "radar", "csi"):
        column = getattr(recording, sensor)
        assert column.get(1) is None and column.get(2) is not None
    assert "shape (2, 2)" in next(iter(recording.csi.damaged.values()))

    copy = load(save_recording(recording, tmp_path / "copy"))
    assert ("damaged file", "radar", 1) in [(p.kind, p.sensor, p.count) for p in copy.problems]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2, "parts": 5}, "is of format version 2, .* upgrade beamsight"),
        ({"version": "one"}, "version: must be a whole number"),
        ({"format": "other"}, "format: Input should be"),
        ({"parts": []}, "parts: names none"),
        ({"parts": ["../../elsewhere"]}, "rows.csv: no such file"),
        ({"num_beams": 1}, "with num_beams 1: beam 2 is not within"),
        ({"csi_layout": None}, "has CSI but no csi_layout"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(saved, changes, message):
    manifest = saved / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    with pytest.raises(BeamsightError, match=message):
        load(saved)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("drive frame vehicle\n1 1 a\n", "has no column drive"),
        ("drive,frame,vehicle\n", "has no rows"),
        ("drive,frame,vehicle\n1,1,a\n1,1.5,a\n", "row 2: frame '1.5' is not a whole"),
        ("drive,frame,vehicle\n1,1,a\n1,1,a\n", "row 2: repeats"),
        ("drive,frame,vehicle,time_s\n1,1,a,noon\n", "row 1: time_s 'noon' is not a number"),
        ("drive,frame,vehicle\n1,2,a\n1,1,a\n", "has 2 rows for 8 sweeps"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(saved, text, message):
    (saved / "inputs/0001/rows.csv").write_text(text)
    with pytest.raises(BeamsightError, match=f"rows.csv: {message}"):
        load(saved)


def test_a_misspelt_column_or_vehicle_does_not_pass_in_silence(saved):
    rows = saved / "inputs/0001/rows.csv"
    rows.write_bytes(rows.read_bytes().replace(b"time_s", b"Time").replace(b",007,", b",7,"))
    recording = load(saved)
    assert recording.notes[-1] == "Columns that were not understood: time."
    assert (recording.problems[-1].kind, recording.problems[-1].count) == (
        "label that matches no row",
        2,
    )


def test_options_for_rays_are_refused(saved):
    with pytest.raises(BeamsightError, match="array applies to data that stores rays"):
        load(saved, array="4x4")


def test_site_facts_and_nights_come_back(tmp_path):
    site = Survey(camera=Pinhole(position_m=(0, 0, 1), focal_px=700))
    context = read_context(save_recording([Part(everything(), night=True)], tmp_path, site=site))
    assert (context.site, context.night, context.simulated) == (site, {3: True, -1: True}, False)


def test_a_refused_save_leaves_what_was_there(saved, tmp_path):
    whole = everything()
    other = replace(
        whole, drive=whole.drive + 10, csi_layout=LAYOUT.model_copy(update={"carrier_hz": 1})
    )
    for pieces, out, message in [
        ([whole, whole], saved, "drive -1 is in two"),
        ([whole, other], saved, "csi_layout differs"),
        ([], saved, "no frames"),
        (whole.select(np.array([0, 0])), saved, "two rows share"),
        (load(saved), saved, "overlaps"),
        (load(saved), saved / "inside", "overlaps"),
        (whole, tmp_path, "not an earlier output"),
    ]:
        with pytest.raises(BeamsightError, match=message):
            save_recording(pieces, out)
    assert_same(load(saved), whole)


def test_a_real_download_saved_and_read_again_is_the_same(real_data, tmp_path):
    recording = load(real_data / "scenario7.zip")
    assert_same(load(save_recording(recording, tmp_path)), recording)
