"""Threads that never spin while they wait, so that a busy machine slows work only in proportion.

A library's threads meet after every operation. If one of them has lost its core to another job,
the rest spin until it is back, and a job of many small operations then takes many times as long.
The libraries read these variables as they load. One that the user has set is left alone.
"""

import os


def sleep_while_waiting() -> None:
    """For OpenMP, and so for torch."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def keep_small_work_on_one_thread() -> None:
    """For NumPy, SciPy and OpenCV, whose arrays here are too small to gain from more."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
