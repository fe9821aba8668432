"""The arguments and options that several commands share."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[Path, Argument(help="A recording: its folder, its index file or its zip.")]
Model = Annotated[str, Argument(help="A folder written by train; or kalman, music or geometric.")]
Sensors = Annotated[
    str | None, Option(metavar="a,b", help="The inputs to use. By default all that fit.")
]
Probes = Annotated[
    int | None, Option(metavar="K", help="Closed loop: measure only K beams a frame.")
]
Reliability = Annotated[
    float | None,
    Option(metavar="P", help="Closed loop: as few beams as keep a share P within 1 dB."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting of the method.")
]
Seed = Annotated[int, Option(help="The same seed gives the same output on a CPU.")]
RandomFrames = Annotated[
    bool, Option("--random-frames", help="Split frames at random, and not by drive. It leaks.")
]
BlockageRule = Annotated[str, Option(help="auto, dataset, fade or percentile.")]
AntennaHeight = Annotated[
    float | None, Option(help="For geometric: the vehicle's antenna, in metres above the road.")
]

_UNITS, _RAYS, _RADIO = "Units of DATA", "CSI from rays (DeepVerse)", "An imperfect radio"
_READING = {
    "time_unit": (str, _UNITS, "Of times that are plain numbers: s, ms, us or ns."),
    "power_unit": (str, _UNITS, "Of the sweeps: linear or db."),
    "first_beam": (int, _UNITS, "The number of the first beam in the labels: 0 or 1."),
    "array": (str, _RAYS, "Columns by rows, such as 4x4."),
    "subcarriers": (str, _RAYS, "start:stop:step, such as 0:512:64; or a list."),
    "num_paths": (int, _RAYS, "How many rays of each link to keep."),
    "base_station": (int, _RAYS, "Counted from 1."),
    "snr_db": (float, _RADIO, "Add noise this far below each link's mean power; inf for none."),
    "common_phase": (bool, _RADIO, "Turn each CSI matrix by a random phase."),
    "clock_offset_ns": (float, _RADIO, "Deviation of the offset of each vehicle in each drive."),
    "antenna_gain_db": (float, _RADIO, "Deviation of each antenna's gain error."),
    "antenna_phase_deg": (float, _RADIO, "Deviation of each antenna's phase error."),
    "impairment_seed": (int, _RADIO, "Draws another radio and other noise."),
}


@contextmanager
def _printing_warnings() -> Iterator[None]:
    """On standard error, so that JSON stays clean; and each once, though DATA is read again."""
    printed: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in printed
        printed.add(record.getMessage())
        return new

    handler, logger = logging.StreamHandler(), logging.getLogger("beamsight")
    handler.setFormatter(logging.Formatter("beamsight: warning: %(message)s"))
    handler.addFilter(is_new)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer these options in place of the command's `**options`, and pass on those given."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        with _printing_warnings():
            command(**{k: v for k, v in given.items() if k not in _READING or v is not None})

    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=text, rich_help_panel=panel)],
        )
        for name, (kind, panel, text) in _READING.items()
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run
