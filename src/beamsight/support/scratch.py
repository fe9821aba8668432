"""Scratch folders that do not outlive their process, however it ends."""

import glob
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DRAFT_MARK = ".beamsight-draft-"
_ENDING_SIGNALS = (signal.SIGTERM,) if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def scratch_folder(parent: Path | None = None, name: str = "work") -> Iterator[Path]:
    """A hidden folder in `parent`, by default the system's, that is removed after the block.

    SIGKILL leaves no chance to clean up, so the next call for that `name` removes what it left.
    """
    parent, prefix = parent or Path(tempfile.gettempdir()), f".{name}{DRAFT_MARK}"
    for earlier in parent.glob(f"{glob.escape(prefix)}*"):
        with _lock(earlier) as is_abandoned:
            # An empty one may be a live process's, which is about to lock it.
            if is_abandoned and any(earlier.iterdir()):
                shutil.rmtree(earlier, ignore_errors=True)
    with (
        _unwinding_on_termination(),
        tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as folder,
        _lock(Path(folder)),
    ):
        yield Path(folder)


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Whether the folder's lock was free. The system releases it when its holder dies."""
    with ExitStack() as stack:
        is_held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_held = True
        yield is_held


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """By default these signals end Python at once, with no `finally` run. A handler is kept."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda received, _: sys.exit(128 + received))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
