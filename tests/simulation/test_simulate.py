"""`simulate` as a user calls it."""

import shutil
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from beamsight.formats.native import read_context
from beamsight.formats.native.writer import save_recording
from beamsight.formats.options import ReadOptions
from beamsight.formats.registry import read_recording
from beamsight.recording.frame import SENSORS
from beamsight.simulation.run import simulate
from beamsight.simulation.settings import load_settings
from beamsight.simulation.street import Street
from beamsight.support.errors import BeamsightError

SMALL = """
camera: {width_px: 160, height_px: 90, focal_px: 80}
lidar: {columns: 64}
radar: {shape: [2, 32, 16]}
"""
SHORT = {"drives": 2, "frames": 3}


def load(path):
    return read_recording(path, ReadOptions())


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "small.yaml"
    path.write_text(SMALL)
    return {"preset": "busy", "settings": path, **SHORT}


@pytest.fixture(scope="module")
def busy(tmp_path_factory, small):
    return simulate(tmp_path_factory.mktemp("busy") / "street", **small)


@pytest.fixture(scope="module")
def full_size(tmp_path_factory):
    return load(simulate(tmp_path_factory.mktemp("full") / "street", **SHORT))


def test_the_recording_has_every_sensor_and_says_that_it_is_simulated(busy):
    recording, context = load(busy), read_context(busy)
    assert recording.sensors == SENSORS and not recording.problems and not recording.target_given
    assert "Simulated" in recording.notes[0] and context.simulated
    assert set(context.night) == {1, 2}
    assert context.site.camera.focal_px == 80

    everyone = context.traffic.set_index(["drive", "frame", "vehicle"])
    links = everyone.loc[
        list(zip(recording.drive, recording.frame, recording.vehicle, strict=True))
    ]
    np.testing.assert_allclose(links[["east_m", "north_m"]], recording.position_m[:, :2], atol=1e-3)
    assert len(everyone) > 5 * len(links)


@pytest.mark.parametrize("layout", ["native", "deepsense", "deepverse"])
def test_the_same_seed_gives_the_same_bytes(tmp_path, small, layout):
    first, again = (contents(simulate(tmp_path / name, layout=layout, **small)) for name in "ab")
    assert first == again


def test_another_seed_gives_other_traffic(tmp_path, small, busy):
    other = load(simulate(tmp_path / "out", seed=1, sensors=["gnss"], **small))
    assert not np.isin(other.position_m[:, 0], load(busy).position_m[:, 0]).any()


@pytest.mark.parametrize("sensors", [["radar", "gnss"], ["camera", "sweep"], "csi,lidar, boxes"])
def test_fewer_sensors_and_drives_leave_the_other_values_as_they_were(
    tmp_path, small, busy, sensors
):
    out = simulate(tmp_path / "out", sensors=sensors, **small | {"drives": 1})
    some, whole = load(out), load(busy)
    assert all(name in sensors for name in some.sensors) and len(some.sensors) >= 2
    measurements = {k: v for k, v in contents(out).items() if "/0001/" in k and "rows" not in k}
    assert measurements.items() <= contents(busy).items()
    if "gnss" in sensors:
        np.testing.assert_array_equal(some.gnss_deg, whole.gnss_deg[whole.drive == 1])


def test_the_stored_settings_give_the_same_street_again(tmp_path, busy):
    again = simulate(tmp_path / "out", preset="quiet", settings=busy / "simulated-native.yaml")
    assert contents(again) == contents(busy)


def test_the_deepsense_layout_reads_back_at_full_size(tmp_path, full_size):
    recording = load(simulate(tmp_path / "out", layout="deepsense", **SHORT))
    assert recording.sensors == ("gnss", "sweep", "camera", "lidar", "radar")
    assert not recording.problems
    for column in ("drive", "best_beam", "blocked", "power_db"):
        np.testing.assert_allclose(getattr(recording, column), getattr(full_size, column))
    np.testing.assert_allclose(recording.gnss_m, full_size.gnss_m, atol=1e-4)
    np.testing.assert_allclose(recording.position_m[:, :2], full_size.position_m[:, :2], atol=1e-4)
    np.testing.assert_allclose(
        np.diff(recording.time_s[3:]), np.diff(full_size.time_s[3:]), atol=2e-6
    )
    assert recording.camera.get(4).shape == (540, 960, 3)
    for sensor in ("camera", "lidar", "radar"):
        ours, native = (getattr(each, sensor).get(4) for each in (recording, full_size))
        np.testing.assert_allclose(ours, native, atol=1e-5)


def test_the_deepverse_layout_reads_back_at_full_size(tmp_path, full_size):
    recording = load(simulate(tmp_path / "out", layout="deepverse", **SHORT))
    assert recording.sensors == ("sweep", "csi", "camera", "lidar") and not recording.problems
    assert recording.csi_layout.array == full_size.csi_layout.array
    np.testing.assert_array_equal(recording.drive, full_size.drive)
    np.testing.assert_allclose(recording.position_m, full_size.position_m, atol=1e-4)
    np.testing.assert_allclose(recording.csi.get(4), full_size.csi.get(4), rtol=1e-4)
    np.testing.assert_array_equal(recording.lidar.get(4), full_size.lidar.get(4))
    assert abs(recording.camera.get(4).astype(int) - full_size.camera.get(4)).mean() < 3


def test_the_deepverse_layout_keeps_every_vehicle_and_its_blockage(tmp_path, small):
    longer = small | {"frames": 25, "drives": 3, "sensors": ["sweep"]}
    native, recording = (
        load(simulate(tmp_path / n, layout=n, **longer)) for n in ("native", "deepverse")
    )
    assert native.blocked.any()
    np.testing.assert_array_equal(recording.blocked, native.blocked)
    assert sorted(map(list, recording.tracks)) == sorted(map(list, native.tracks))


@pytest.mark.parametrize("layout", ["native", "deepsense", "deepverse"])
def test_earlier_drives_are_let_go(tmp_path, small, monkeypatch, layout):
    make, drives, alive = Street.drive, [], []

    def watched(street, number):
        alive.append(sum(drive() is not None for drive in drives))
        drives.append(weakref.ref(drive := make(street, number)))
        return drive

    monkeypatch.setattr(Street, "drive", watched)
    simulate(tmp_path / "out", layout=layout, **small | {"drives": 4, "frames": 2})
    assert alive == [0, 1, 1, 1]


def test_a_full_disk_is_noticed_before_any_work(tmp_path, monkeypatch, full_size):
    used = sum(map(len, contents(full_size.path).values()))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=used))
    monkeypatch.setattr(Street, "drive", None)
    with pytest.raises(BeamsightError, match=r"out: needs about 0\.01 GB"):
        simulate(tmp_path / "out", **SHORT)
    assert not any(tmp_path.iterdir())


def test_only_an_earlier_simulation_is_replaced_and_only_by_a_whole_one(
    tmp_path, small, busy, monkeypatch
):
    own = save_recording(load(busy), tmp_path / "own")
    with pytest.raises(BeamsightError, match="not an earlier output"):
        simulate(own, **small)

    out = shutil.copytree(busy, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(BeamsightError, match="not an earlier output"):
        simulate(out, layout="deepsense", **small)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("beamsight.simulation.sensors.radar.Radar.cube", lambda: None)
        simulate(out, seed=1, **small)
    assert contents(out) == before

    simulate(out, sensors=["gnss"], **small | {"drives": 1})
    assert [name for name in contents(out) if "camera" in name or "0002" in name] == []
    assert (out / "notes.txt").read_text() == "mine"


def test_simulating_again_with_fewer_sensors_keeps_none_of_the_old_frames(tmp_path, small):
    simulate(tmp_path, layout="deepverse", **small | {"drives": 1})
    simulate(tmp_path, layout="deepverse", sensors=["csi"], seed=1, **small | {"drives": 1})
    assert not {"camera", "lidar"} & set(load(tmp_path).sensors)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected settings by name"),
        ("road: [1", "not YAML"),
        ("camra: {}", "camra: Extra inputs"),
        ("camera: {focal_px: -3}", "camera.focal_px: Input should be greater than 0"),
        ("road: {coverage_x_m: [80, 2]}", "first number must be below"),
        ("road: {coverage_x_m: [2, 800]}", "inside extent_x_m"),
        ("road: {lanes: [{y_m: 9, direction: 1}, {y_m: 10, direction: -1}]}", "2.8 m apart"),
        ("traffic: {vehicles: {car: 0}}", "vehicles.car: Input should be greater than 0"),
        ("traffic: {vehicles: {car: 500}}", "room for 48"),
        ("radio: {array: {position_m: [5, 40, 3]}}", "inside a building"),
        ("radio: {array: {rotation_deg: [0, 0, -137]}}", "faces away"),
        ("night_share: .nan", "night_share"),
    ],
)
def test_a_bad_settings_file_is_named_with_the_cause(tmp_path, text, cause):
    (file := tmp_path / "site.yaml").write_text(text)
    with pytest.raises(BeamsightError, match=f"site.yaml: .*{cause}") as raised:
        simulate(tmp_path / "out", settings=file)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"preset": "calm"}, "preset calm: expected quiet or busy"),
        ({"settings": "absent.yaml"}, "absent.yaml: No such file"),
        ({"drives": 0}, "drives: Input should be greater than 0"),
        ({"seed": -1}, "seed -1"),
        ({"layout": "kitti"}, "layout kitti"),
        ({"tracer": "other"}, "tracer other"),
        ({"sensors": ["sonar"]}, "sensor sonar: expected some of"),
        ({"sensors": []}, "expected some of"),
        ({"sensors": ["csi"], "layout": "deepsense"}, "the deepsense layout holds only"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, arguments, message):
    with pytest.raises(BeamsightError, match=message):
        simulate(tmp_path / "out", **arguments)


def test_the_barest_site_of_a_users_own_works():
    road = {"lanes": [{"y_m": 9, "direction": -1}], "parking_m": []}
    traffic = {"vehicles": {"car": 1}, "pedestrians": 0, "follow_one": False}
    camera = {"width_px": 33, "height_px": 21, "focal_px": 16}
    bare = {"buildings": [], "trees_m": [], "lamps_m": [], "night_share": 0.5, "frames": 150}
    street = Street(load_settings("quiet", road=road, traffic=traffic, camera=camera, **bare))
    for number in (1, 2):
        recording = street.record(street.drive(number)).recording
        _, frame = next(recording.frames())
        assert frame.camera.shape == (21, 33, 3) and np.isfinite(frame.radar).all()
        assert np.isfinite(recording.power_db).all()
