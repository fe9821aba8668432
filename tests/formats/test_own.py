import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import beamsight
from beamsight import BeamsightError, Stream, from_table
from beamsight.formats.encoders import encode_png

ROAD = toy.road(drives=5, frames=6, vehicles=2, beams=12)
TABLE = pd.DataFrame(
    {
        "time_s": ROAD.time_s,
        "Vehicle": ROAD.vehicle,
        "latitude": ROAD.gnss_deg[:, 0],
        "longitude": ROAD.gnss_deg[:, 1],
    }
)
ORIGIN = tuple(toy.ORIGIN_DEG)
TICKS = st.lists(st.integers(0, 60), min_size=1, max_size=25, unique=True)


def test_rows_in_any_order_find_their_drives_and_frames():
    order = np.random.default_rng(0).permutation(len(ROAD))
    table = TABLE.assign(time_s=pd.to_datetime(TABLE["time_s"], unit="s")).iloc[order]
    made = from_table(table, origin_deg=ORIGIN, power_db=ROAD.power_db[order])
    made = made.select(np.lexsort((made.vehicle, made.frame)))
    assert (made.sensors, made.position_reference) == (("gnss", "sweep"), "gnss")
    for column in ("drive", "frame", "time_s", "best_beam", "power_db", "gnss_m"):
        np.testing.assert_allclose(getattr(made, column), getattr(ROAD, column))


@given(TICKS, TICKS, st.integers(-5, 5))
def test_a_frame_takes_the_latest_measurement_once_and_never_a_later_one(frames, ticks, offset):
    expected, used = [], set()
    for frame in sorted(frames):
        latest = max((tick for tick in ticks if tick + offset <= frame), default=None)
        is_good = latest is not None and frame - latest - offset <= 3 and latest not in used
        expected.append(ticks.index(latest) if is_good else -1)
        used.add(latest)
    stream = Stream(np.array(ticks) / 8, ticks, offset_s=offset / 8, max_age_s=3 / 8)
    if max(expected) < 0:
        with pytest.raises(BeamsightError, match="see offset_s"):
            stream.match(np.sort(frames) / 8, None, "camera")
    else:
        assert stream.match(np.sort(frames) / 8, None, "camera").tolist() == expected


def test_each_vehicle_gets_its_own_sweeps_and_all_share_the_scene(tmp_path):
    shots_s = np.unique(ROAD.time_s)[::2] - 0.03
    for number in range(len(shots_s)):
        (tmp_path / f"{number}.png").write_bytes(encode_png(np.full((5, 7, 3), number, np.uint8)))
    made = from_table(
        TABLE,
        origin_deg=ORIGIN,
        power_db=Stream(ROAD.time_s[::-1] - 0.01, ROAD.power_db[::-1], ROAD.vehicle[::-1]),
        camera=Stream(shots_s, [tmp_path / f"{n}.png" for n in range(len(shots_s))]),
        lidar=[np.ones((3, 3))] * len(ROAD),
    )
    read = beamsight.load(beamsight.save_recording(made, tmp_path / "saved"))
    np.testing.assert_array_equal(read.power_db, ROAD.power_db)
    levels = [None if (x := read.camera.get(row)) is None else x.max() for row in range(8)]
    assert levels == [0, 0, None, None, 1, 1, None, None]
    assert read.lidar.get(0).shape == (3, 4)


@pytest.mark.parametrize(("beams", "image_shape"), [(3, (2, 3, 3)), (300, (701, 333, 3))])
def test_any_codebook_and_image_size_trains_and_probes(tmp_path, beams, image_shape):
    images = np.random.default_rng(0).integers(256, size=(2, *image_shape), dtype=np.uint8)
    power_db = toy.road(drives=5, frames=6, vehicles=2, beams=beams).power_db
    camera = [images[frame % 2] for frame in ROAD.frame]
    made = from_table(TABLE, origin_deg=ORIGIN, power_db=power_db, camera=camera)
    model = beamsight.train(made, tmp_path / "model", settings={"steps": 2, "batch_frames": 24})
    assert beamsight.evaluate(model, made, probes=2).value("beam", "probes") == 2
    assert beamsight.predict(model, made, reliability=0.9)["served_beam"].between(1, beams).all()


def test_one_long_drive_with_only_beam_numbers_is_split_in_blocks(tmp_path):
    made = from_table({"best_beam": np.arange(200) % 5 + 1}, num_beams=5)
    model = beamsight.train(made, tmp_path / "model", method="hold")
    assert beamsight.evaluate(model, made).held_out == (3, 7, 11, 15, 19)
    other = from_table({"best_beam": (np.arange(100) + 2) % 5 + 1}, num_beams=5)
    joint = beamsight.train([other, made], tmp_path / "joint", method="hold")
    assert beamsight.evaluate(joint, made).held_out == (3, 7, 11, 15, 19)


@pytest.mark.parametrize(
    ("table", "given", "message"),
    [
        (TABLE, {"origin_deg": None}, "needs origin_deg"),
        (TABLE, {"origin_deg": (48.1, 11.6)}, "km from origin_deg"),
        (TABLE, {"gnss": ROAD.gnss_deg[:, ::-1]}, "latitude and then longitude"),
        (TABLE, {"power_db": 10 ** (ROAD.power_db / 10)}, "not in dB"),
        (TABLE, {"power_db": ROAD.power_db[1:]}, "59 measurements for 60 rows"),
        (TABLE, {"power_db": Stream(ROAD.time_s, ROAD.power_db)}, "needs vehicle"),
        (TABLE, {"csi": np.zeros((60, 4, 4), complex)}, "needs csi_layout"),
        (TABLE, {"camera": np.zeros((60, 3, 8, 8), np.uint8)}, "RGB bytes"),
        (TABLE, {"radar": ["gone.npy"] * 60}, "gone.npy: no such file"),
        (TABLE.assign(best_beam=3), {}, "needs num_beams"),
        (TABLE.assign(best_beam=0), {"num_beams": 8}, "count from 1"),
        (TABLE.assign(blocked=2), {}, "0, 1 or empty"),
        (TABLE.assign(latitude="33,4"), {}, "33,4"),
        (TABLE.assign(drive=0.5), {}, "drive must be a whole number"),
        (TABLE.drop(columns="longitude"), {}, "has latitude but no longitude"),
        (TABLE.rename(columns={"time_s": "stamp"}), {}, "needs time_s or frame"),
        (TABLE.drop(columns="Vehicle"), {}, "row 2: repeats"),
        (TABLE[:0], {}, "has no rows"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(table, given, message):
    with pytest.raises(BeamsightError, match=message):
        from_table(table, **{"origin_deg": ORIGIN} | given)
