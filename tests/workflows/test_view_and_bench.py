import pytest
import rerun as rr

import beamsight
from beamsight.cli.printing import print_benchmark


def test_the_replay_holds_every_sensor_and_answer(comparison, small_street, tmp_path):
    model = comparison.models["fusion"]
    assert beamsight.view(model, small_street, tmp_path / "drive.rrd") == model.split.test[0]
    rows = {}
    for chunk in rr.chunk.RrdReader(tmp_path / "drive.rrd").stream():
        rows[chunk.entity_path] = rows.get(chunk.entity_path, 0) + chunk.num_rows
    assert rows["/camera"] == rows["/radar"] == rows["/street/lidar"] == 14
    shown = {path.split("/", 3)[-1] for path in rows if path.startswith("/links/0")}
    assert {"power/measured", "power/chosen", "beam/predicted", "blockage/now"} <= shown
    assert {"/street/vehicles/0/track", "/street/vehicles/0/radius95"} <= set(rows)


def test_bench_times_every_stage_of_both_sides(small_street, monkeypatch, capsys):
    pair = {("csi", "camera"): "csi-vision"}
    monkeypatch.setattr("beamsight.workflows.benchmark.contenders.PAIRS", pair)
    result = beamsight.bench(small_street.path, rounds=1)
    assert [(each.method, each.engine, each.vehicles) for each in result.timings] == [
        ("fusion", "ONNX Runtime", 1),
        ("fusion", "ONNX Runtime", 32),
        ("csi-vision", "ONNX Runtime", 1),
        ("csi-vision", "ONNX Runtime", 32),
        ("csi-vision", "PyTorch", 1),
    ]
    for timing in result.timings:
        median_ms = {stage: latency.median_ms for stage, latency in timing.stages.items()}
        assert 0 < median_ms["network"] < median_ms["in_memory"] < median_ms["from_files"]
    assert result.timings[0].startup_s > 0 and result.timings[0].peak_memory_mb > 10
    print_benchmark(result)
    assert "front end" in capsys.readouterr().out


def test_view_says_what_to_do_without_a_display(toy_model, toy_road, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(beamsight.BeamsightError, match="use --save"):
        beamsight.view(toy_model, toy_road)
