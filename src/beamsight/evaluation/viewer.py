"""A drive's sensors and a model's answers on a Rerun timeline."""

from pathlib import Path

import numpy as np
import rerun as rr
import rerun.blueprint as layout
from matplotlib import colormaps

from beamsight.formats.encoders import encode_jpeg
from beamsight.methods.estimator import Estimates, ranked_beams
from beamsight.recording.frame import Frame
from beamsight.recording.labels import BlockageRule
from beamsight.recording.recording import Recording
from beamsight.recording.survey import Survey
from beamsight.runtime.model import Model
from beamsight.sensors.published import RangeAngleFrontEnd
from beamsight.support.progress import with_progress

ANSWER, LABEL, BLOCKED, DIM = (255, 160, 40), (90, 170, 255), (255, 70, 70), (130, 130, 140)
MOST_POINTS = 30_000
MOST_TABS = 12
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 33))[:, None].view(float)


def write_replay(
    path: Path,
    title: str,
    model: Model,
    rule: BlockageRule | None,
    drive: Recording,
    estimates: Estimates,
) -> None:
    replay = _Replay(model, rule, drive, estimates)
    # Gathered in memory, because Rerun's own writer hangs on a full disk.
    content = rr.binary_stream(replay.stream)
    replay.stream.send_blueprint(replay.blueprint(title))
    for rows, frame in with_progress(drive.frames(), "Drawing", drive.instant.max() + 1):
        replay.draw(rows, frame)
    path.write_bytes(content.read() or b"")
    replay.stream.disconnect()


class _Replay:
    """A vehicle goes by its number in paths, so that its name is only ever a label."""

    def __init__(
        self, model: Model, rule: BlockageRule | None, drive: Recording, estimates: Estimates
    ) -> None:
        self.stream = rr.RecordingStream("beamsight")
        self._drive, self._estimates = drive, estimates
        self._number = drive.track_of_row
        self._start_s = np.nan if drive.time_s is None else np.fmin.reduce(drive.time_s)
        self._present: set[int] = set()
        self._blocked = rule.blocked(drive) if rule else None
        site, self._lidar_pose = Survey.checked(drive.site or {}, f"{drive.name}: site"), None
        if model.site and model.site.is_located and (lidar := model.site.lidar):
            self._lidar_pose = np.column_stack([lidar.rotation, lidar.position_m])
        elif pose := site.lidar:
            self._lidar_pose = np.column_stack([pose.world_from_sensor, pose.position_m])
        self._road_m = -(site.array_height_m or 0)

    def blueprint(self, title: str) -> layout.Blueprint:
        sensors = self._drive.sensors
        scene: list[layout.View] = [
            layout.Spatial3DView(origin="street", name=title, eye_controls=self._from_above())
        ]
        if "lidar" in sensors and self._lidar_pose is None:
            scene.append(layout.Spatial3DView(origin="lidar", name="LiDAR, in its own axes"))
        names = {"camera": "Camera", "radar": "Radar"}
        scene += [layout.Spatial2DView(origin=s, name=n) for s, n in names.items() if s in sensors]
        longest = sorted(self._drive.tracks, key=len, reverse=True)[:MOST_TABS]
        tabs = [
            layout.Horizontal(
                layout.BarChartView(
                    origin=f"links/{self._number[track[0]]}/power",
                    name="Beam power, dB above the weakest; orange: chosen",
                    plot_legend=layout.PlotLegend(visible=False),
                ),
                layout.TimeSeriesView(origin=f"links/{self._number[track[0]]}/beam", name="Beam"),
                layout.TimeSeriesView(
                    origin=f"links/{self._number[track[0]]}/blockage",
                    name="Blockage",
                    axis_y=layout.ScalarAxis(range=(-0.05, 1.05)),
                ),
                name=str(self._drive.vehicle[track[0]]),
            )
            for track in longest
        ]
        shares = [{"radar": 0.4}.get(str(each.origin), 1) for each in scene]
        rows = layout.Horizontal(*scene, column_shares=shares), layout.Tabs(*tabs)
        return layout.Blueprint(layout.Vertical(*rows, row_shares=[3, 2]), collapse_panels=True)

    def _from_above(self) -> layout.EyeControls3D:
        """From behind the RSU, with the whole of the tracks in sight."""
        known = [x for x in (self._estimates.position_m, self._drive.position_m) if x is not None]
        places_m = np.nan_to_num(np.concatenate([np.ones((1, 3)), *known])[:, :2])
        middle_m = (places_m.min(axis=0) + places_m.max(axis=0)) / 2
        height_m = max(0.8 * np.linalg.norm(np.ptp(places_m, axis=0)), 20.0)
        return layout.EyeControls3D(
            position=[*(middle_m / 5), height_m], look_target=[*middle_m, 0], eye_up=[0, 0, 1]
        )

    def draw(self, rows: np.ndarray, frame: Frame) -> None:
        self.stream.set_time("frame", sequence=int(self._drive.frame[rows[0]]))
        if frame.time_s is not None and np.isfinite(frame.time_s):
            self.stream.set_time("time", duration=frame.time_s - self._start_s)
        self._draw_scene(frame)
        present = set(self._number[rows].tolist())
        for number in self._present - present:
            for folder in (f"street/vehicles/{number}", f"links/{number}/power"):
                self.stream.log(folder, rr.Clear(recursive=True))
        self._present = present
        for row in rows:
            self._draw_place(row)
            self._draw_link(row)

    def _draw_scene(self, frame: Frame) -> None:
        log = self.stream.log
        log("street/rsu", rr.Points3D([[0, 0, 0]], radii=0.4, colors=DIM, labels=["RSU"]))
        if frame.camera is not None:
            log(
                "camera",
                rr.EncodedImage(contents=encode_jpeg(frame.camera), media_type="image/jpeg"),
            )
        if frame.lidar is not None:
            points_m, where = frame.lidar[:: 1 + len(frame.lidar) // MOST_POINTS, :3], "lidar"
            if (pose := self._lidar_pose) is not None:
                points_m, where = points_m @ pose[:, :3].T + pose[:, 3], "street/lidar"
            log(where, rr.Points3D(points_m, colors=DIM, radii=rr.Radius.ui_points(0.8)))
        if frame.radar is not None and frame.radar.ndim == 3:
            level = RangeAngleFrontEnd(num_samples=frame.radar.shape[1]).encode(frame.radar)
            log("radar", rr.Image(colormaps["viridis"](level[::-1, ::-1] / 5 + 0.3, bytes=True)))

    def _draw_place(self, row: int) -> None:
        folder, estimates = f"street/vehicles/{self._number[row]}", self._estimates
        track = self._drive.tracks[self._number[row]]
        so_far = track[track <= row]
        if self._drive.position_m is not None:
            self._line(f"{folder}/reference", self._drive.position_m[so_far], LABEL)
        if estimates.position_m is None or np.isnan(place_m := estimates.position_m[row])[0]:
            return
        self._line(f"{folder}/track", estimates.position_m[so_far], ANSWER)
        if estimates.radius95_m is not None:
            ring_m = place_m[:2] + estimates.radius95_m[row] * _CIRCLE
            self._line(f"{folder}/radius95", ring_m, ANSWER)
        is_blocked = estimates.blocked_prob is not None and estimates.blocked_prob[row, 0] >= 0.5
        colour, name = BLOCKED if is_blocked else ANSWER, str(self._drive.vehicle[row])
        dot = rr.Points3D([[*place_m[:2], self._road_m]], radii=0.4, colors=colour, labels=[name])
        self.stream.log(f"{folder}/position", dot)

    def _line(self, where: str, place_m: np.ndarray, colour: tuple[int, ...]) -> None:
        place_m = place_m[np.isfinite(place_m[:, 0]), :2]
        on_road_m = np.column_stack([place_m, np.full(len(place_m), self._road_m)])
        self.stream.log(where, rr.LineStrips3D([on_road_m], colors=colour, radii=0.08))

    def _draw_link(self, row: int) -> None:
        folder, drive, estimates = f"links/{self._number[row]}", self._drive, self._estimates
        chosen = np.zeros(drive.num_beams, bool)
        if estimates.beam_scores is not None:
            guess = ranked_beams(estimates.beam_scores[row])[0]
            chosen = np.arange(estimates.beam_scores.shape[1]) == guess
            chosen = chosen if estimates.probes is None else estimates.probes[row]
            self._curve(f"{folder}/beam/predicted", guess + 1, ANSWER)
        if drive.best_beam is not None and drive.best_beam[row] >= 0:
            self._curve(f"{folder}/beam/best", drive.best_beam[row] + 1, LABEL)
        if drive.power_db is not None:
            height_db = np.nan_to_num(drive.power_db[row] - np.fmin.reduce(drive.power_db[row]))
            beams = np.arange(drive.num_beams) + 0.5
            for name, mask, colour in (("measured", ~chosen, LABEL), ("chosen", chosen, ANSWER)):
                bars = rr.BarChart(height_db * mask, color=colour, abscissa=beams)
                self.stream.log(f"{folder}/power/{name}", bars)
        if estimates.blocked_prob is not None:
            named = zip(
                ("now", "within_5"), estimates.blocked_prob[row], (BLOCKED, ANSWER), strict=False
            )
            for name, probability, colour in named:
                self._curve(f"{folder}/blockage/{name}", probability, colour)
        if self._blocked is not None:
            self._curve(f"{folder}/blockage/label", self._blocked[row], LABEL)

    def _curve(self, where: str, value: float, colour: tuple[int, ...]) -> None:
        self.stream.log(where, rr.Scalars(float(value)), rr.SeriesLines(colors=colour))
