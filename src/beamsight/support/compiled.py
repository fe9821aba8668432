"""Numba's compiler, as every hot loop here uses it."""

from numba import njit

compiled = njit(cache=True, error_model="numpy")
