"""The `beamsight` command."""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import beamsight
from beamsight.cli import printing
from beamsight.cli.options import (
    AntennaHeight,
    BlockageRule,
    Data,
    Json,
    Model,
    Probes,
    RandomFrames,
    Reliability,
    Seed,
    Sensors,
    Settings,
    with_read_options,
)
from beamsight.support.cluster import cluster
from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.text import words

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

METHOD_NAMES = (
    "fusion, kalman, csi-vision, csi-vision-unaligned, csi-only, vision-only, beam-transformer, "
    "music, geometric, hold, knn"
)


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    show_version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Where each vehicle is, which beam to use, and whether the link will be blocked.

    Example: beamsight train scenario5.zip --out model
    """
    if show_version:
        print(f"beamsight {version('beamsight')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")] = Path(
        "beamsight-demo"
    ),
) -> None:
    """Simulate a small street, train on it, and score the result."""
    printing.print_evaluation(beamsight.demo(out, announce=printing.announce))
    print(f"\nThese scores are of SIMULATED data. Open {out / 'report.html'} for the figures;")
    print("the street, the model and predictions.csv lie beside it.")


@app.command()
@with_read_options
def inspect(
    data: Data,
    as_json: Json = False,
    quick: Annotated[bool, Option("--quick", help="Do not open images, clouds and cubes.")] = False,
    **options: Any,
) -> None:
    """Show what a recording holds, and what is wrong with it."""
    summary = beamsight.inspect(data, quick=quick, **options)
    (printing.print_json if as_json else printing.print_summary)(summary)


@app.command()
@with_read_options
def train(
    data: Annotated[list[Path], Argument(help="One recording or several: folders or zips.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write.")],
    method: Annotated[str, Option(help=f"One of: {METHOD_NAMES}.")] = "fusion",
    sensors: Sensors = None,
    seed: Seed = 0,
    test_drives: Annotated[
        str | None, Option(metavar="a,b", help="Drives to hold out. By default 3rd, 7th, 11th...")
    ] = None,
    test_fraction: Annotated[
        float | None, Option(help="The share of drives to hold out; 0 for none.")
    ] = None,
    published_split: Annotated[
        bool, Option("--published-split", help="Use a task download's split of frames. It leaks.")
    ] = False,
    random_frames: RandomFrames = False,
    blockage_rule: BlockageRule = "auto",
    fade_db: Annotated[float, Option(help="The least fade that counts as blockage.")] = 3.0,
    blockage_percentile: Annotated[float, Option(help="For the percentile rule.")] = 20.0,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Adapt a model of another site.")
    ] = None,
    settings: Settings = None,
    antenna_height: AntennaHeight = None,
    **options: Any,
) -> None:
    """Train a model, holding out whole drives for validation and test."""
    model = beamsight.train(
        data,
        out,
        method=method,
        sensors=sensors,
        seed=seed,
        test_drives=None if test_drives is None else words(test_drives),
        test_fraction=test_fraction,
        published_split=published_split,
        random_frames=random_frames,
        blockage_rule=blockage_rule,
        fade_db=fade_db,
        blockage_percentile=blockage_percentile,
        start_from=start_from,
        settings=_settings(settings, antenna_height),
        **options,
    )
    if not cluster().rank:
        printing.print_model(model)


@app.command()
@with_read_options
def predict(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    tracks: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write every road user's track.")
    ] = None,
    sensors: Sensors = None,
    probes: Probes = None,
    reliability: Reliability = None,
    settings: Settings = None,
    antenna_height: AntennaHeight = None,
    **options: Any,
) -> None:
    """Write position, beams and blockage for every frame and vehicle."""
    table = beamsight.predict(
        model,
        data,
        out,
        tracks=tracks,
        sensors=sensors,
        probes=probes,
        reliability=reliability,
        settings=_settings(settings, antenna_height),
        **options,
    )
    printing.print_predictions(table, out)
    if tracks is not None:
        print(f"Wrote every road user's track to {tracks}.")


@app.command()
@with_read_options
def evaluate(
    model: Model,
    data: Data,
    sensors: Sensors = None,
    probes: Probes = None,
    reliability: Reliability = None,
    as_json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a report that opens offline.")
    ] = None,
    by: Annotated[
        str, Option(metavar="a,b", help="Break scores down by blocked, light, range or sensor.")
    ] = "",
    snr_sweep: Annotated[
        str,
        Option(metavar="0,10,20", help="Also score the position at these SNRs of the CSI, in dB."),
    ] = "",
    settings: Settings = None,
    antenna_height: AntennaHeight = None,
    **options: Any,
) -> None:
    """Score a model beside the plain baselines, on drives that it has never seen."""
    evaluation = beamsight.evaluate(
        model,
        data,
        sensors=sensors,
        probes=probes,
        reliability=reliability,
        by=by,
        report=report,
        snr_sweep_db=words(snr_sweep),
        settings=_settings(settings, antenna_height),
        **options,
    )
    (printing.print_json if as_json else printing.print_evaluation)(evaluation)


@app.command()
@with_read_options
def compare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, or to resume in.")],
    paper: Annotated[
        str | None, Option(help="csi-vision or beam-transformer: its methods, sensors and split.")
    ] = None,
    budget: Annotated[
        str, Option(help="full, the papers' protocol; cpu; or auto, which is full on a GPU.")
    ] = "auto",
    methods: Annotated[
        str | None, Option(metavar="a,b", help="Only these models, as the tables name them.")
    ] = None,
    sensors: Sensors = None,
    seed: Seed = 0,
    random_frames: RandomFrames = False,
    blockage_rule: BlockageRule = "auto",
    settings: Settings = None,
    **options: Any,
) -> None:
    """Train every method that the data allows, and rebuild the papers' tables and figures."""
    comparison = beamsight.compare(
        data,
        out,
        paper=paper,
        budget=budget,
        methods=methods,
        sensors=sensors,
        seed=seed,
        random_frames=random_frames,
        blockage_rule=blockage_rule,
        settings=_settings(settings, None),
        announce=printing.announce,
        **options,
    )
    printing.print_comparison(comparison)


@app.command()
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    preset: Annotated[str, Option(help="quiet or busy.")] = "quiet",
    drives: Annotated[int | None, Option(help="How many. By default the preset's.")] = None,
    frames: Annotated[int | None, Option(help="The most in one drive.")] = None,
    seed: Seed = 0,
    layout: Annotated[str, Option(help="native, deepsense or deepverse.")] = "native",
    sensors: Annotated[str | None, Option(metavar="a,b", help="Those to write.")] = None,
    settings: Annotated[
        Path | None, Option(metavar="FILE.yaml", help="Changes to the preset: your own site.")
    ] = None,
    tracer: Annotated[str, Option(help="builtin or sionna.")] = "builtin",
) -> None:
    """Write a simulated street that every sensor observes."""
    beamsight.simulate(
        out,
        preset=preset,
        drives=drives,
        frames=frames,
        seed=seed,
        layout=layout,
        sensors=sensors,
        settings=settings,
        tracer=tracer,
    )
    print(f"Wrote a simulated recording to {out}.")


@app.command()
@with_read_options
def view(
    model: Model,
    data: Data,
    save: Annotated[
        Path | None, Option(metavar="FILE.rrd", help="Write the replay, and open no window.")
    ] = None,
    drive: Annotated[int | None, Option(help="By default the first that was held out.")] = None,
    sensors: Sensors = None,
    probes: Probes = None,
    reliability: Reliability = None,
    **options: Any,
) -> None:
    """Replay a drive in Rerun, with the sensors beside the model's answers."""
    shown = beamsight.view(
        model,
        data,
        save,
        drive=drive,
        sensors=sensors,
        probes=probes,
        reliability=reliability,
        **options,
    )
    if save is not None:
        print(f"Wrote drive {shown} to {save}.")


@app.command()
def bench(
    data: Annotated[
        Path | None, Option(help="Take the frames from this recording, and simulate none.")
    ] = None,
    model: Annotated[Path | None, Option(help="Time only this model.")] = None,
    rounds: Annotated[int, Option(help="How often each model replays the frames.")] = 5,
    as_json: Json = False,
) -> None:
    """Time fusion and the published methods side by side, stage by stage."""
    announce = (lambda line: None) if as_json else printing.announce
    timings = beamsight.bench(data, model=model, rounds=rounds, announce=announce)
    (printing.print_json if as_json else printing.print_benchmark)(timings)


def _settings(assignments: list[str] | None, antenna_height_m: float | None) -> dict[str, Any]:
    settings: dict[str, Any] = dict(text.partition("=")[::2] for text in assignments or ())
    return settings | ({} if antenna_height_m is None else {"antenna_height_m": antenna_height_m})


def run() -> None:
    """Run the command line; bad input gives one line and a non-zero exit."""
    try:
        status = app(prog_name="beamsight", standalone_mode=False)
    except BeamsightError as error:
        status = _refuse(one_line(error), 1)
    except ModuleNotFoundError as error:
        status = _refuse(f"this needs the package {error.name}, which is not installed", 1)
    except MemoryError as error:
        status = _refuse(f"out of memory: {one_line(error)}", 1)
    except OSError as error:
        status = _refuse(one_line(error), 1)
    except typer.TyperException as error:
        status = _refuse(" ".join(error.format_message().split()), 2)
    sys.exit(status)


def _refuse(message: str, status: int) -> int:
    print(f"beamsight: {message}", file=sys.stderr)
    return status
