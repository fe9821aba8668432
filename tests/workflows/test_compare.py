import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy
from deepverse_files import CONFIG, in_sight, write_scenario

import beamsight
from beamsight.evaluation import figures, lidar_map
from beamsight.formats.native import read_context
from beamsight.workflows.comparison import runs

FIGURES = """
    training_loss error_cdf error_scatter size errors_along_road
    loss top1 top3 se_loss f1 rmse map
"""


def test_every_table_and_figure_is_written(comparison):
    written = {path.name for path in (comparison.folder / "figures").iterdir()}
    assert written == {f"{name}.{kind}" for name in FIGURES.split() for kind in ("png", "pdf")}
    table = pd.read_csv(comparison.folder / "results.csv", index_col="model")
    assert list(table.index) == list(comparison.models)
    assert table.loc["csi-vision", "parameters"] == 11_264_611
    assert table.loc["music", "multiply_adds"] == pytest.approx(181**2 * 16 * 15 * 4, rel=0.01)
    assert "0.55 m" in table.loc["csi-vision", "printed_on_other_data"]
    markdown, latex = (
        (comparison.folder / f"results.{kind}").read_text() for kind in ("md", "tex")
    )
    assert "Simulated data" in markdown
    assert "As printed (other data)" in markdown
    assert r"top-1, \%" in latex


def test_all_models_share_one_split_and_one_blockage_label(comparison):
    assert len({repr((m.split, m.card.blockage_rule)) for m in comparison.models.values()}) == 1


def test_its_scores_are_those_of_predict(comparison, small_street):
    model = comparison.models["beam-transformer"]
    test = small_street.select(np.isin(small_street.drive, model.split.test))
    table = beamsight.predict(model, test)
    miss_m = table[["east_m", "north_m"]].to_numpy() - test.position_m[:, :2]
    row = comparison.results.loc["beam-transformer"]
    assert row["rmse_m"] == pytest.approx(np.sqrt(np.square(miss_m).sum(axis=1).mean()))
    assert row["top1"] == pytest.approx((table["beam_1"] == test.best_beam + 1).mean())


def test_an_opponent_that_has_learnt_nothing_is_marked(comparison):
    assert "no better than a constant" in comparison.results.loc["vision-only", "remark"]
    assert comparison.results.loc["fusion", "remark"] == ""


def test_it_resumes_and_trains_again_only_what_has_changed(tmp_path, monkeypatch):
    def trained(road, **options):
        lines = []
        beamsight.compare(road, tmp_path, methods="hold,knn", announce=lines.append, **options)
        assert "min" in lines[0]
        return [line.split()[1] for line in lines if line.startswith("Training")]

    def interrupted(job, *rest, run_job=runs.run_job):
        if job.method == "knn":
            raise KeyboardInterrupt
        return run_job(job, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runs, "run_job", interrupted)
        trained(toy.road())
    assert trained(toy.road()) == ["knn"]
    assert trained(toy.road()) == []
    assert trained(toy.road(seed=1)) == ["hold", "knn"]
    assert trained(toy.road(seed=1), blockage_rule="fade") == ["hold", "knn"]


def test_where_gnss_is_the_reference_position_comes_from_models_without_it(tmp_path):
    road = toy.with_gnss_as_reference(toy.road())
    results = beamsight.compare(road, tmp_path, methods="hold").results
    assert results.loc["hold", "rmse_input_equals_target_m"] == 0
    assert results.loc["hold", "rmse_m"] == results.loc["hold_sweep", "rmse_m"] > 5
    assert "input equals target" in (tmp_path / "results.md").read_text()


def test_a_random_split_keeps_the_history_and_says_that_it_leaks(tmp_path):
    road = toy.road(drives=20)
    comparison = beamsight.compare(road, tmp_path, methods="hold", random_frames=True)
    assert comparison.notes[0].startswith("LEAKING")
    model = comparison.models["hold"]
    test = model.split.rows(road, model.split.test)
    assert test.mean() == pytest.approx(0.25, abs=0.05)
    assert len(np.unique(road.drive[test])) == 20
    right = beamsight.predict(model, road)["beam_1"] == road.best_beam + 1
    assert comparison.results.loc["hold", "top1"] == pytest.approx(right[test].mean())


@pytest.mark.parametrize(
    ("paper", "sizes"), [("csi-vision", (12, 2, 6)), ("beam-transformer", (14, 3, 3))]
)
def test_each_paper_has_its_split(paper, sizes, tmp_path):
    from csi_scenes import road_with_csi

    road = replace(road_with_csi(drives=20, frames=12), blocked=None)
    model = beamsight.compare(road, tmp_path, paper=paper, methods="knn").models["knn"]
    assert tuple(map(len, (model.split.train, model.split.validation, model.split.test))) == sizes
    assert model.card.blockage_rule.kind == ("fade" if paper == "csi-vision" else "percentile")


def test_the_first_paper_sets_the_radio_of_table_i_on_deepverse(tmp_path):
    stock = CONFIG.replace("[4, 4]", "[16, 1]").replace("[0:64:511]", "[0:7]")
    scenes = [{0: in_sight([n - 12, 12, -3.4])} for n in range(24)]
    data = write_scenario(tmp_path / "data", scenes, config=stock)
    comparison = beamsight.compare(data, tmp_path / "out", paper="csi-vision", methods="geometric")
    layout = comparison.models["geometric"].card.csi_layout
    assert (layout.array.columns, layout.array.rows) == (4, 4)
    assert layout.subcarriers == tuple(range(0, 512, 64))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paper": "third"}, "paper: Input should be"),
        ({"paper": "csi-vision"}, "no sensor to use"),
        ({"methods": "music"}, "--methods music: this comparison has fusion"),
        ({"settings": {"epoch": 3}}, "--set epoch: no method"),
        ({"settings": {"epochs": 0}}, "epochs: Input should be greater than 0"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(beamsight.BeamsightError, match=message):
        beamsight.compare(toy.road(), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_refused(tmp_path):
    shutil.copy(__file__, tmp_path / "results.csv")
    with pytest.raises(beamsight.BeamsightError, match="not an earlier output"):
        beamsight.compare(toy.road(), tmp_path, methods="hold")


def test_the_scatter_gives_pearsons_rho():
    traces = {"a": pd.DataFrame({"error_m": [1, 2, 3]}), "b": pd.DataFrame({"error_m": [1, 3, 2]})}
    (label,) = figures.error_scatter(traces, "a", "b").legends[0].get_texts()
    assert label.get_text().endswith("= 0.50")


def test_the_map_holds_the_buildings_and_none_of_the_traffic(small_street):
    from scipy.spatial import KDTree

    map_m = lidar_map.static_map_m(small_street)
    above_road_m = map_m[:, 2] + small_street.site["array_height_m"]
    assert np.mean(above_road_m > 5) > 0.05
    driving_m = read_context(small_street.path).traffic.query("speed_mps > 5")[
        ["east_m", "north_m"]
    ]
    raised = KDTree(map_m[(above_road_m > 0.5) & (above_road_m < 1.5), :2])
    assert np.mean(raised.query(driving_m)[0] < 1) < 0.05
