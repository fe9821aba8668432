"""Writing results: never half of one, and never over what beamsight did not write.

Every output has a kind, which recognises an earlier output by its content. Nothing else is
replaced, moved or deleted.
"""

import mmap
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from beamsight.support.errors import BeamsightError
from beamsight.support.scratch import DRAFT_MARK, scratch_folder


@dataclass(frozen=True)
class FileKind:
    name: str
    """As messages call it, such as "a table of predictions"."""
    signature: bytes
    """A regular expression for how such a file begins, in every release. "." is any byte."""

    def matches(self, path: Path) -> bool:
        if not path.is_file() or not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return bool(re.match(self.signature, data, re.DOTALL))


@dataclass(frozen=True)
class FolderKind:
    name: str
    """As messages call it, such as "a model"."""
    own_files: Callable[[Path], Collection[Path]]
    """The files of the earlier output that a folder holds; none if it holds no such output."""


def files_matching(folder: Path, pattern: str) -> list[Path]:
    """Those whose whole path from `folder` fits the regular expression. No link is followed."""
    paths = (parent / name for parent, _, names in folder.walk() for name in names)
    return [path for path in paths if re.fullmatch(pattern, path.relative_to(folder).as_posix())]


def check_file(path: Path, kind: FileKind) -> None:
    """Refuse, before the work is done, what `replacing_file` would refuse."""
    with _explained(path):
        if path.is_dir():
            raise BeamsightError(f"{path}: is a folder; name a file to write")
        if path.exists():
            is_empty = path.is_file() and not path.stat().st_size
            if not is_empty and not kind.matches(path):
                raise BeamsightError(f"{path}: exists and is not {kind.name}; name a new file")
            _require_writable(path)
        _require_writable(_nearest_existing(path.resolve().parent))


@contextmanager
def replacing_file(path: Path, kind: FileKind) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` once the block has succeeded."""
    check_file(path, kind)
    target = path.resolve()
    with _explained(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent, target.name) as scratch:
            draft = scratch / target.name
            yield draft
            check_file(path, kind)
            draft.replace(target)


def remove_file(path: Path, kind: FileKind) -> None:
    """Delete `path` if it is of that kind."""
    with _explained(path):
        if kind.matches(path):
            path.unlink()


def check_folder(path: Path, kind: FolderKind) -> list[Path]:
    """Refuse what is neither absent, empty nor an earlier output; give that output's files."""
    with _explained(path):
        own = list(kind.own_files(path)) if path.is_dir() else []
        if path.exists() and not own and not _is_empty_folder(path):
            raise BeamsightError(
                f"{path}: exists and is not an earlier output ({kind.name}); name a new folder"
            )
        for each in (_nearest_existing(path), *own, *{file.parent for file in own}):
            _require_writable(each)
        return own


@contextmanager
def replacing_folder(path: Path, kind: FolderKind) -> Iterator[Path]:
    """Give an empty draft folder, whose files go into `path` once the block has succeeded.

    An existing folder stays where it is, since a shell may stand in it. The earlier output's
    files leave it, and all others are left alone.
    """
    check_folder(path, kind)
    target = path.resolve()
    with _explained(path):
        # Inside an existing folder, which may be a mount point: no rename crosses file systems.
        home = target if target.exists() else target.parent
        home.mkdir(parents=True, exist_ok=True)
        with scratch_folder(home, target.name) as scratch:
            (draft := scratch / "draft").mkdir()
            yield draft
            if target.exists():
                _exchange(path, check_folder(path, kind), draft, scratch / "earlier")
            else:
                draft.rename(target)


def claim_folder(path: Path, command: str) -> None:
    """Make or reopen a folder whose entries `command` will replace one by one, each by its kind."""
    marker = path / f"written-by-{command}.txt"
    text = f"beamsight {command} may replace its own files in this folder."
    kind = FileKind(f"the mark of {command}", re.escape(text).encode())
    check_folder(path, FolderKind(f"of {command}", lambda _: [marker] * kind.matches(marker)))
    with replacing_file(marker, kind) as draft:
        draft.write_text(f"{text}\n")


def _exchange(folder: Path, earlier: list[Path], draft: Path, retired: Path) -> None:
    """Move `earlier` out of the folder and the draft's files in, or on any failure neither."""
    arrivals = {folder / file.relative_to(draft): file for file in files_matching(draft, ".*")}
    for place in sorted(arrivals.keys() - set(earlier)):
        blockers = [place] if place.exists(follow_symlinks=False) else []
        above = place.parents[: len(place.relative_to(folder).parents) - 1]
        blockers += [each for each in above if each.is_symlink() or each.is_file()]
        if blockers:
            raise BeamsightError(f"{blockers[0]}: is in the way, and is not beamsight's; move it")
    retired.mkdir()
    moves = [(file, retired / str(number)) for number, file in enumerate(earlier)]
    moves += [(file, place) for place, file in arrivals.items()]
    with ExitStack() as undo:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(_move_back, source, destination)
            source.rename(destination)
        undo.pop_all()
    vacated = {parent for file in earlier for parent in file.relative_to(folder).parents[:-1]}
    for parent in sorted(vacated, reverse=True):
        with suppress(OSError):  # Only an empty folder can be removed so.
            (folder / parent).rmdir()


def _move_back(source: Path, destination: Path) -> None:
    if not source.exists(follow_symlinks=False):
        destination.rename(source)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(DRAFT_MARK in entry.name for entry in path.iterdir())


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.resolve().parents) if each.exists())


def _require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise BeamsightError(f"{path}: cannot be written: it is write-protected")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BeamsightError(f"{path}: cannot be written: {error.strerror or error}") from error
