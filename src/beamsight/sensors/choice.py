"""Which sensors a run uses."""

from collections.abc import Collection, Iterable, Mapping

from beamsight.recording.frame import SENSORS
from beamsight.support.errors import BeamsightError
from beamsight.support.text import words

SensorNames = str | Iterable[str] | None
"""A list, or one string with commas; None for the default."""


def choose_sensors(
    asked: SensorNames, offered: Mapping[str, Collection[str]], on_request: Collection[str] = ()
) -> tuple[str, ...]:
    """The sensors asked for, or by default all that every party offers.

    `offered` maps how a message names each party (the data, the model) to what it has.
    """
    if asked is None:
        shared = [name for name in SENSORS if all(name in has for has in offered.values())]
        if chosen := tuple(name for name in shared if name not in on_request):
            return chosen
        parties = "; ".join(f"{party} has {_listed(has)}" for party, has in offered.items())
        raise BeamsightError(f"no sensor to use: {parties}")
    names = [word.strip().lower() for word in words(asked) if word.strip()]
    if not names:
        raise BeamsightError(f"name at least one sensor of {_listed(SENSORS)}")
    for name in names:
        if name not in SENSORS:
            raise BeamsightError(f"no sensor is called {name!r}; choose from {_listed(SENSORS)}")
        for party, has in offered.items():
            if name not in has:
                raise BeamsightError(f"{party}: has no {name} input; it has {_listed(has)}")
    return tuple(name for name in SENSORS if name in names)


def _listed(names: Collection[str]) -> str:
    return ", ".join(names) or "none"
