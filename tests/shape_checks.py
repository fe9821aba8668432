"""A pytest plugin: every call into these packages is checked against its annotated shapes.

jaxtyping's import hook decorates each function and class. Two things are added here: annotations
are read at the first call, as Python 3.14 intends, and Numba compiles the undecorated function.
"""

import dataclasses
import functools
import inspect
from typing import Self

import jaxtyping
import numba
import numpy as np
from beartype import BeartypeConf, FrozenDict, beartype

PACKAGES = ["beamsight.calibration", "beamsight.perception", "beamsight.tracking"]
ALSO_ACCEPTED = {
    bool: bool | np.bool_,
    int: int | np.integer,
    float: float | int | np.floating | np.integer,
    Self: object,  # Methods are checked apart from their class.
}

_typechecker = beartype(conf=BeartypeConf(hint_overrides=FrozenDict(ALSO_ACCEPTED)))
_jaxtyped, _njit = jaxtyping.jaxtyped, numba.njit


def _checked_from_first_call(function):
    @functools.cache
    def checked():
        try:
            return _jaxtyped(function, typechecker=_typechecker)
        except NameError:  # It names a type that is imported only under TYPE_CHECKING.
            return function

    @functools.wraps(function)
    def call(*args, **kwargs):
        __tracebackhide__ = True
        return checked()(*args, **kwargs)

    return call


def _decorate(defined):
    if dataclasses.is_dataclass(defined):
        defined.__init__ = _checked_from_first_call(defined.__init__)
    if inspect.isclass(defined) or "<locals>" in defined.__qualname__:
        return defined
    return _checked_from_first_call(defined)


def _njit_unchecked(function=None, /, **options):
    if function is None:
        return functools.partial(_njit_unchecked, **options)
    return _njit(inspect.unwrap(function), **options)


jaxtyping.jaxtyped = lambda typechecker: _decorate
numba.njit = _njit_unchecked
jaxtyping.install_import_hook(PACKAGES, None)
