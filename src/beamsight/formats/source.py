"""The files of DATA, read the same way from a folder or a zip."""

import os
import posixpath
import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.limits import FILE_BYTES, SMALL_ZIP_BYTES, ZIP_EXPANSION, TooLargeError

Listing = dict[str, bool]
"""A folder's entries, each with whether it is a folder."""

SEARCH_DEPTH = 4
"""How many folders may wrap a download."""
LITTER = ("._", ".DS_Store", "__MACOSX", "Thumbs.db", "~$")
"""What macOS, Windows and an open spreadsheet leave among the files."""


class Source(ABC):
    """Names are relative POSIX paths. Only listed names exist, so ".." leads nowhere."""

    def __init__(self, path: Path, named: str = "") -> None:
        self.path = path
        self.named = named
        """The file or folder inside `path` that the user named, if any."""
        self.followed: dict[str, Path] = {}
        """The links to sensor folders outside DATA that were read through, and their targets."""
        self.passed_over: set[str] = set()
        """The links to outside DATA that a search for the index did not follow."""
        self._sensor_folders: list[re.Pattern[str]] = []
        self._by_case: dict[str, dict[str, str]] = {}

    @abstractmethod
    def listing(self, folder: str) -> Listing:
        """Empty for a folder that does not exist."""

    @abstractmethod
    def _open(self, name: str) -> tuple[IO[bytes], int]:
        """The file and its size."""

    def expect_sensor_folders(self, pattern: str) -> None:
        """Folders whose names end in this regular expression may be links to outside DATA."""
        self._sensor_folders.append(re.compile(f"(.*/)?({pattern})", re.IGNORECASE))

    def leads_out(self, name: str) -> bool:
        """Whether `name` is a link to somewhere outside DATA and its linked sensor folders."""
        return False

    def describe(self, name: str | None = None) -> str:
        """A file, or DATA itself, as a message names it."""
        return str(self.path / (self.named if name is None else name))

    def has(self, name: str) -> bool:
        folder, _, leaf = name.rpartition("/")
        return self.listing(folder).get(leaf) is False

    def locate(self, folder: str, written: str) -> str:
        """The file that an index in `folder` means by `written`, whichever system wrote that.

        Letter case may differ, and of a path from another machine the end that lies here counts.
        """
        name = resolve(folder, written)
        if self.has(name):
            return name
        meanings = [name]
        if re.match(r"\s*([A-Za-z]:)?[\\/]", written):
            parts = re.split(r"[\\/]+", written.strip())
            meanings = [resolve(folder, "/".join(parts[n:])) for n in range(1, len(parts))]
        return next(filter(self.has, map(self._spelt_as_here, meanings)), name)

    def _spelt_as_here(self, name: str) -> str:
        here = ""
        for leaf in name.split("/"):
            if leaf not in self.listing(here):
                if here not in self._by_case:
                    self._by_case[here] = {each.casefold(): each for each in self.listing(here)}
                leaf = self._by_case[here].get(leaf.casefold(), leaf)
            here = posixpath.join(here, leaf)
        return here

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise BeamsightError(f"{self.describe(name)}: no such file")
        try:
            file, size = self._open(name)
            with file:
                FILE_BYTES.check(size, f"{self.path}/{name}")
                return file.read(size)  # No further, whatever a zip's member really holds.
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise BeamsightError(f"{self.describe(name)}: {one_line(error)}") from error

    def decode[Decoded](self, name: str, decoder: Callable[[bytes], Decoded]) -> Decoded:
        """Read and decode a file. Any failure is a `BeamsightError` that names it."""
        content = self.read(name)
        try:
            return decoder(content)
        except TooLargeError as error:
            raise TooLargeError(f"{self.describe(name)}: {error}") from error
        except ModuleNotFoundError, MemoryError:  # No fault of the file.
            raise
        except Exception as error:  # Decoding libraries raise every kind on damaged bytes.
            raise BeamsightError(f"{self.describe(name)}: {one_line(error)}") from error

    def find(self, pattern: str) -> list[str]:
        """Files whose lower-case name fits `pattern`: the one named, or the least deep ones."""
        if self.has(self.named):
            return [self.named] if fnmatch(posixpath.basename(self.named).lower(), pattern) else []
        folders = [self.named]
        for _ in range(SEARCH_DEPTH + 1):
            entries = [
                (posixpath.join(folder, leaf), leaf.lower(), is_folder)
                for folder in folders
                for leaf, is_folder in self.listing(folder).items()
                if not leaf.startswith(".")
            ]
            wanted = {name: deep for name, leaf, deep in entries if deep or fnmatch(leaf, pattern)}
            self.passed_over.update(filter(self.leads_out, wanted))
            inside = [name for name in wanted if name not in self.passed_over]
            if found := [name for name in inside if not wanted[name]]:
                return sorted(found)
            folders = inside
        return []


class FolderSource(Source):
    def __init__(self, path: Path, named: str = "") -> None:
        super().__init__(path, named)
        self._listings: dict[str, Listing] = {}
        self._links: set[str] = set()

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            parent, _, leaf = folder.rpartition("/")
            is_there = not folder or (not folder.startswith("/") and self.listing(parent).get(leaf))
            self._listings[folder] = self._scan(folder) if is_there else {}
        return self._listings[folder]

    def has(self, name: str) -> bool:
        if (found := super().has(name)) and self.leads_out(name):
            raise self._refusal(name)
        return found

    def leads_out(self, name: str) -> bool:
        if name not in self._links:
            return False
        target = (self.path / name).resolve()
        around = [to for link, to in self.followed.items() if name.startswith(f"{link}/")]
        return not any(map(target.is_relative_to, [self.path.resolve(), *around]))

    def _scan(self, folder: str) -> Listing:
        if self.leads_out(folder):
            if not any(pattern.fullmatch(folder) for pattern in self._sensor_folders):
                raise self._refusal(folder)
            self.followed[folder] = (self.path / folder).resolve()
        try:
            entries = [e for e in os.scandir(self.path / folder) if not e.name.startswith(LITTER)]
            self._links.update(posixpath.join(folder, e.name) for e in entries if e.is_symlink())
            # Unlike an entry, a path takes a link that loops or may not be followed as absent.
            places = [Path(e) if e.is_symlink() else e for e in entries]
            return {e.name: e.is_dir() for e in places if e.is_dir() or e.is_file()}
        except OSError as error:
            raise BeamsightError(f"{self.describe(folder)}: {error.strerror}") from error

    def _refusal(self, name: str) -> BeamsightError:
        return BeamsightError(
            f"{self.describe(name)}: is a link that leads outside the data, which only a sensor's "
            "folder may be; put what it points to in its place"
        )

    def _open(self, name: str) -> tuple[IO[bytes], int]:
        file = (self.path / name).open("rb")
        return file, os.fstat(file.fileno()).st_size


class ZipSource(Source):
    def __init__(self, path: Path, named: str = "") -> None:
        super().__init__(path, named)
        try:
            self._archive = zipfile.ZipFile(path)
        except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
            raise BeamsightError(f"{path}: truncated or damaged zip ({one_line(error)})") from error
        members = self._archive.infolist()
        if (unpacked := sum(member.file_size for member in members)) > SMALL_ZIP_BYTES:
            ZIP_EXPANSION.check(unpacked / path.stat().st_size, str(path))
        # Python cannot stop the other packings at a member's stated size.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise BeamsightError(f"{path}: is not packed with Deflate; unpack it first")
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._listings: dict[str, Listing] = defaultdict(dict)
        for member in members:
            *folders, leaf = member.filename.replace("\\", "/").split("/")
            folders = [folder for folder in folders if folder not in ("", ".")]
            if ".." in folders or any(part.startswith(LITTER) for part in (*folders, leaf)):
                continue
            for depth, folder in enumerate(folders):
                self._listings["/".join(folders[:depth])][folder] = True
            if leaf:
                self._listings["/".join(folders)][leaf] = False
                self._members["/".join([*folders, leaf])] = member

    def listing(self, folder: str) -> Listing:
        return self._listings.get(folder, {})

    def _open(self, name: str) -> tuple[IO[bytes], int]:
        return self._archive.open(self._members[name]), self._members[name].file_size


def open_source(path: Path) -> Source:
    """Open a folder, an index file, a zip, or a path that goes on inside a zip."""
    if path.is_dir():
        return FolderSource(path)
    for outer in (path, *path.parents):
        if outer.suffix.lower() == ".zip" and outer.is_file():
            source = ZipSource(outer, "/".join(path.relative_to(outer).parts))
            if outer == path or source.has(source.named) or source.listing(source.named):
                return source
    if path.is_file():
        return FolderSource(path.parent, path.name)
    raise BeamsightError(f"{path}: no such file or folder")


def widened(source: Source, names: list[str]) -> tuple[Source, list[str]]:
    """A source that reaches the folder above the index files `names`, and their names in it."""
    if "/" in names[0] or isinstance(source, ZipSource):
        return source, names
    folder = source.path.resolve()
    inside = [f"{folder.name}/{name}" for name in names]
    return FolderSource(folder.parent, resolve(folder.name, source.named)), inside


@contextmanager
def expecting(content: str) -> Iterator[None]:
    """Around a decoder: whatever its library raises becomes a line that says what was expected."""
    try:
        yield
    except BeamsightError, ModuleNotFoundError, MemoryError:
        raise
    except Exception as error:
        raise BeamsightError(f"expected {content}") from error


def resolve(folder: str, written: str) -> str:
    """The name of a file that an index in `folder` refers to as `written`."""
    return posixpath.normpath(posixpath.join(folder, written.strip().replace("\\", "/")))
