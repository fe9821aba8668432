"""A file as people really save it reads as the clean one does, or is refused with its cause."""

import io
import struct
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import beamsight
from beamsight import BeamsightError
from beamsight.formats.decoders import DECODERS, decode_npy
from beamsight.formats.encoders import encode_npy, encode_png
from beamsight.support.limits import TooLargeError

ROAD = toy.road(drives=2, frames=5)
HABITS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "title": st.sampled_from(
            ["", "Drive log, 3 May; site 5\n\n", "sep=;\n", "index of runs\n"]
        ),
        "case": st.sampled_from([str, str.upper, str.title, lambda n: f" {n.replace('_', ' ')} "]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig"]),
        "padding": st.integers(0, 2),
        "as_floats": st.booleans(),
    }
)


def save_as_spreadsheet(table, path, separator, title, case, newline, encoding, padding, as_floats):
    if as_floats:
        table = table.astype(dict.fromkeys(table.select_dtypes(int), float))
    table = table.rename(columns=case).assign(**{" " * (n + 1): "" for n in range(padding)})
    text = table.to_csv(index=False, sep=separator, decimal="." if separator == "," else ",")
    empty = (separator * (table.shape[1] - 1) + "\n") * padding
    first, second, rest = text.split("\n", 2)
    text = f"{title}{first}\n{second}\n{empty}{rest}{empty}"
    path.write_bytes(text.replace("\n", newline).encode(encoding))


def assert_reads_as_the_road(path):
    read = beamsight.load(path)
    assert not read.problems
    for column in ("frame", "drive", "best_beam", "power_db", "gnss_deg"):
        np.testing.assert_allclose(getattr(read, column), getattr(ROAD, column), rtol=1e-12)
    np.testing.assert_allclose(read.time_s, ROAD.time_s, atol=1e-3)


@pytest.fixture(scope="module")
def deepsense(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deepsense")
    return folder, toy.write_files(folder, ROAD)


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    folder = beamsight.save_recording(ROAD, tmp_path_factory.mktemp("native"))
    return folder, pd.read_csv(folder / "inputs/0001/rows.csv")


@given(
    HABITS,
    st.permutations(range(len(ROAD))),
    st.sampled_from(["./", "", ".\\", "C:\\Users\\lab\\scenario\\", "/mnt/data/"]),
    st.booleans(),
    st.integers(0, 1),
)
def test_a_deepsense_index_in_any_habit(deepsense, habits, order, prefix, shout, first_beam):
    folder, index = deepsense
    index = index.iloc[order].assign(unit1_beam_index=ROAD.best_beam[order] + first_beam)
    for column in ("unit1_pwr_60ghz", "unit1_loc", "unit2_loc"):
        paths = index[column].str.removeprefix("./").str.replace("/", prefix[-1:] or "/")
        index[column] = prefix + (paths.str.upper() if shout else paths)
    save_as_spreadsheet(index, folder / "scenario.csv", **habits)
    assert_reads_as_the_road(folder)


@given(HABITS, st.integers(0, 1))
def test_a_native_table_in_any_habit(native, habits, first_beam):
    folder, rows = native
    rows = rows.assign(best_beam=ROAD.best_beam + first_beam, vehicle=["car-0", "car-0 "] * 5)
    save_as_spreadsheet(rows, folder / "inputs/0001/rows.csv", **habits)
    assert_reads_as_the_road(folder)


@given(st.data())
def test_a_damaged_index_is_read_or_refused_in_one_line(deepsense, data):
    folder, index = deepsense
    content = index.to_csv(index=False).encode()
    start = data.draw(st.integers(0, len(content)))
    gap, filling = data.draw(st.integers(0, 300)), data.draw(st.binary(max_size=5))
    (folder / "scenario.csv").write_bytes(content[:start] + filling + content[start + gap :])
    try:
        assert beamsight.inspect(folder).frames <= len(ROAD) + 1
    except BeamsightError as error:
        assert str(folder) in str(error) and "\n" not in str(error)


def rewrite_sweeps(folder, text):
    for frame, power_db in zip(ROAD.frame, ROAD.power_db, strict=True):
        (folder / f"unit1/mmWave_data/power_{frame}.txt").write_text(text(power_db))


@pytest.mark.parametrize(
    "text",
    [
        lambda power_db: "\n".join(map(str, power_db)),
        lambda power_db: "\r\n".join(map(str, 10 ** (power_db / 10))).replace(".", ","),
    ],
)
def test_powers_in_db_or_with_decimal_commas(tmp_path, text):
    rewrite_sweeps(toy.write_scenario(tmp_path, ROAD), text)
    assert_reads_as_the_road(tmp_path)


def test_what_is_ambiguous_is_refused(tmp_path):
    def refused(message):
        with pytest.raises(BeamsightError, match=message):
            beamsight.load(tmp_path)

    index = toy.write_files(tmp_path, ROAD)
    index.drop(columns="index")[::-1].to_csv(tmp_path / "scenario.csv", index=False)
    refused("no index column, and is not in time order")
    index.to_csv(tmp_path / "scenario.csv", index=False, encoding="utf-16")
    refused("not saved as UTF-8")
    from_zero = index.drop(columns="unit1_pwr_60ghz").assign(unit1_beam_index=range(len(ROAD)))
    from_zero.to_csv(tmp_path / "scenario.csv", index=False)
    refused("--first-beam")
    index.to_csv(tmp_path / "scenario.csv", index=False)
    rewrite_sweeps(tmp_path, lambda power_db: "\n".join(map(str, power_db + 50)))
    refused("may be linear or in dB")


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_a_zip_with_top_folders_and_litter(tmp_path, slash):
    folder = toy.write_scenario(tmp_path / "scenario", ROAD)
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            name = path.relative_to(tmp_path)
            archive.writestr(f"Downloads/{name}".replace("/", slash), path.read_bytes())
            archive.writestr(f"__MACOSX/Downloads/{name.parent}/._{name.name}", b"\0\5\26\7")
        for litter in ("._scenario.csv", "~$scenario.csv", ".DS_Store", "../../../../x.csv"):
            archive.writestr(f"Downloads/scenario/{litter}", b"\0\5\26\7")
    assert_reads_as_the_road(tmp_path / "download.zip")


def png_that_claims(side):
    content = bytearray(encode_png(np.zeros((2, 2, 3), np.uint8)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def npy_that_claims(*shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


def mat_that_claims(side):
    savemat(content := io.BytesIO(), {"data": np.zeros((3, 7))})
    return content.getvalue().replace(struct.pack("<ii", 3, 7), struct.pack("<ii", side, side))


@pytest.mark.parametrize(
    ("column", "name", "content", "unit"),
    [
        ("unit1_rgb", "a.png", png_that_claims(30_000), "pixels"),
        ("unit1_lidar", "a.ply", b"ply\nformat ascii 1.0\nelement vertex 99999999999\n", "points"),
        ("unit1_lidar", "a.pcd", b"VERSION 0.7\nPOINTS 99999999999\n", "points"),
        ("unit1_radar", "a.npy", npy_that_claims(4, 10**6, 10**6), "values"),
        ("unit1_radar", "a.mat", mat_that_claims(10**6), "values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused_from_its_header(tmp_path, column, name, content, unit):
    toy.write_scenario(tmp_path, ROAD, **{column: name})
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TooLargeError, match=f"{name}: has .* {unit}, and the limit is"):
        beamsight.inspect(tmp_path)


def test_a_zip_that_would_unpack_to_far_more_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "small.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("scenario.csv", bytes(101_000_000))
    with pytest.raises(TooLargeError, match="times its size when unpacked"):
        beamsight.load(tmp_path / "small.zip")


def test_an_array_of_objects_is_never_unpickled():
    np.save(content := io.BytesIO(), np.array([{}], object), allow_pickle=True)
    with pytest.raises(BeamsightError, match=r"\.npy file of numbers"):
        DECODERS["radar"][".npy"](content.getvalue())


@given(st.sampled_from(["<f4", ">f8", "<c8", "<i2"]), st.sampled_from("CF"))
def test_an_array_comes_back_in_any_layout(kind, order):
    array = np.arange(24).reshape(2, 3, 4).astype(kind, order=order)
    np.testing.assert_array_equal(decode_npy(encode_npy(array)), array)


@pytest.mark.parametrize("name", ["=1+1", "@car", "-2+3", "'=x", "-7", 'a,"b"', "NA"])
def test_a_name_stays_text_in_a_spreadsheet_and_comes_back(toy_model, tmp_path, name):
    named = replace(ROAD, vehicle=np.full(len(ROAD), name))
    saved = beamsight.save_recording(named, tmp_path / "data")
    assert set(beamsight.predict(toy_model, saved, tmp_path / "p.csv")["vehicle"]) == {name}
    for table in (tmp_path / "p.csv", saved / "inputs/0001/rows.csv"):
        cell = pd.read_csv(table, dtype=str, keep_default_na=False)["vehicle"][0]
        assert cell == (f"'{name}" if name in ("=1+1", "@car", "-2+3", "'=x") else name)
