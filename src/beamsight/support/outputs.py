"""Writing results so that a failure never leaves one half-written."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from beamsight.support.errors import BeamsightError


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` once the block has succeeded."""
    if path.is_dir():
        raise BeamsightError(f"{path}: is a folder; name a file to write")
    with _scratch_beside(path) as (target, scratch):
        draft = scratch / target.name
        yield draft
        draft.replace(target)


@contextmanager
def replacing_folder(path: Path, *, marker: str, ours: Collection[str] = ()) -> Iterator[Path]:
    """Give an empty draft folder, which takes the place of `path` once the block has succeeded.

    An existing `path` must be empty or an earlier output, known by its file `marker`. Its
    entries are carried over, but for those written anew and those named in `ours`.
    """
    _refuse_foreign(path, marker)
    with _scratch_beside(path) as (target, scratch):
        draft, earlier = scratch / "draft", scratch / "earlier"
        draft.mkdir()
        yield draft
        try:
            if target.exists():
                target.rename(earlier)
            draft.rename(target)
        except BaseException:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
            raise
        # Notes or results that the user keeps in the folder are not ours to delete.
        for kept in earlier.iterdir() if earlier.exists() else ():
            if kept.name not in ours and not (target / kept.name).exists():
                kept.rename(target / kept.name)


def check_replaceable(path: Path, marker: str) -> None:
    """Refuse now what `replacing_folder` would refuse after the work is done."""
    _refuse_foreign(path, marker)
    with _scratch_beside(path):
        pass


def claim_folder(path: Path, command: str) -> None:
    """Make or reopen a folder whose entries `command` will replace one by one."""
    marker = f"written-by-{command}.txt"
    _refuse_foreign(path, marker)
    with replacing_file(path / marker) as draft:
        draft.write_text(f"beamsight {command} may replace its own files in this folder.\n")


def _refuse_foreign(path: Path, marker: str) -> None:
    if path.exists() and not (path / marker).is_file() and (path.is_file() or any(path.iterdir())):
        raise BeamsightError(f"{path}: exists and is not an earlier output; name a new folder")


@contextmanager
def _scratch_beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """The real target, and a scratch folder on its file system, where a rename is atomic."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
            yield target, Path(scratch)
    except OSError as error:
        raise BeamsightError(f"{path}: cannot be written: {error.strerror or error}") from error
