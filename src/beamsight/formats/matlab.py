"""MATLAB files of every version as plain values, within the limit on an array's size.

Numbers keep their MATLAB shape, of two axes or more. Text is a string, a struct is a dict, and a
cell or an array of structs is a flat list.
"""

import io
import math
import struct
import zlib
from collections.abc import Buffer, Iterator
from typing import IO, Any

import numpy as np

from beamsight.formats.source import expecting
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import ARRAY_VALUES, FILE_BYTES

# From MathWorks' "MAT-File Format", chapter 1.
_HEADER_BYTES, _TAG_BYTES, _FLAGS_BYTES = 128, 8, 16
_MATRIX, _COMPRESSED = 14, 15
_CHUNK_BYTES = 1 << 20
_WIDEST_VALUE_BYTES = 8


def decode_mat(content: bytes, *required: str) -> dict[str, Any]:
    """The variables of a MATLAB file, which must include those `required`."""
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import matfile_version

    file: Any = io.BytesIO(content)
    with expecting(f"a whole MATLAB file holding {' and '.join(required)}"):
        major_version = matfile_version(file)[0]
        if major_version == 2:
            variables = _Hdf5Reader().variables(file)
        else:
            if major_version == 1:
                sizes = _level_5_sizes(content)
            else:
                sizes = (math.prod(shape) for _, shape, _ in whosmat(file))
            total = 0
            for size in sizes:
                ARRAY_VALUES.check(total := total + size)
            variables = {name: _plain(value) for name, value in loadmat(file).items()}
    if missing := [name for name in required if name not in variables]:
        raise BeamsightError(f"expected the variable {missing[0]}")
    return variables


def listed(structs: Any) -> list[Any]:
    """A cell or array of structs as a list. MATLAB does not tell an array of one from a struct."""
    return [structs] if isinstance(structs, dict) else list(structs)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if names := value.dtype.names:
        structs = [{name: _plain(item[name]) for name in names} for item in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object:
        return [_plain(item) for item in value.ravel("F")]
    return "".join(value.ravel()) if value.dtype.kind == "U" else value


def _level_5_sizes(content: bytes) -> Iterator[int]:
    """The size of every array, also inside cells and structs, of which SciPy tells nothing."""
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    start = _HEADER_BYTES
    while start < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, start)
        element = content[start : (start := start + _TAG_BYTES + size)]
        if kind == _COMPRESSED:
            yield from _nested_sizes(io.BufferedReader(_Inflated(element[_TAG_BYTES:])), order)
        else:
            yield from _nested_sizes(io.BytesIO(element), order)


def _nested_sizes(stream: IO[bytes], order: str) -> Iterator[int]:
    """Step into each array, and over its numbers. A size is given before its numbers are met."""
    total_bytes = 0
    while len(tag := stream.read(_TAG_BYTES)) == _TAG_BYTES:
        kind, size = struct.unpack(f"{order}II", tag)
        if kind == _MATRIX:
            if size:  # An empty one has no header.
                stream.read(_FLAGS_BYTES)
                yield _declared_size(stream, order)
        elif not kind >> 16:  # Otherwise the element is so small that it lies inside its tag.
            ARRAY_VALUES.check(size / _WIDEST_VALUE_BYTES)
            FILE_BYTES.check(total_bytes := total_bytes + size)
            left = size + -size % _TAG_BYTES
            while left and (skipped := len(stream.read(min(left, _CHUNK_BYTES)))):
                left -= skipped


def _declared_size(stream: IO[bytes], order: str) -> int:
    """From the element after an array's flags: its shape, or the name of an object with none."""
    kind, size = struct.unpack(f"{order}II", stream.read(_TAG_BYTES))
    if kind >> 16:
        return 1
    body = stream.read(min(size + -size % _TAG_BYTES, _CHUNK_BYTES))[:size]
    is_shape = kind in (5, 6)  # Signed or unsigned 32-bit integers.
    return math.prod(np.frombuffer(body, f"{order}u4").tolist()) if is_shape else 1


class _Inflated(io.RawIOBase):
    """A zlib stream, unpacked only as far as it is read."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self._tail = io.BytesIO(packed), b""
        self._inflater = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view, unpacked = memoryview(buffer), b""
        while not unpacked and not self._inflater.eof:
            packed = self._tail or self._packed.read(io.DEFAULT_BUFFER_SIZE)
            unpacked = self._inflater.decompress(packed, len(view))
            self._tail = self._inflater.unconsumed_tail
            if not packed:
                break
        view[: len(unpacked)] = unpacked
        return len(unpacked)


class _Hdf5Reader:
    """Version 7.3, which is HDF5 with the axes reversed and cells as arrays of references."""

    def __init__(self) -> None:
        self._values = 0

    def variables(self, file: IO[bytes]) -> dict[str, Any]:
        import h5py

        with h5py.File(file) as root:
            return {name: self._value(node) for name, node in self._members(root).items()}

    def _members(self, group: Any) -> dict[str, Any]:
        import h5py

        names = [name for name in group if not name.startswith("#")]
        if not all(isinstance(group.get(name, getlink=True), h5py.HardLink) for name in names):
            raise BeamsightError("holds a link, which MATLAB never writes")
        return {name: group[name] for name in names}

    def _value(self, node: Any) -> Any:
        import h5py

        if isinstance(node, h5py.Group):
            members = self._members(node)
            fields = {name: self._value(member) for name, member in members.items()}
            # Only in an array of structs has a field no class: it lists a value for each struct.
            if members and all("MATLAB_class" not in each.attrs for each in members.values()):
                rows = zip(*fields.values(), strict=True)
                return [dict(zip(fields, row, strict=True)) for row in rows]
            return fields
        if node.external or node.is_virtual:
            raise BeamsightError("keeps values in another file, which MATLAB never does")
        self._values += node.size * math.ceil(node.dtype.itemsize / (2 * _WIDEST_VALUE_BYTES))
        ARRAY_VALUES.check(self._values)
        kind = node.attrs.get("MATLAB_class")
        values: Any = np.zeros((0, 0)) if "MATLAB_empty" in node.attrs else node[()]
        if kind == b"char":
            return "".join(map(chr, values.T.ravel()))
        if kind in (b"cell", b"struct") or values.dtype == object:
            return [self._value(node.file[reference]) for reference in values.ravel()]
        return (values["real"] + 1j * values["imag"] if values.dtype.names else values).T
