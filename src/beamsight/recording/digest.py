"""One checksum of a whole recording, to know whether a training may be resumed or reused."""

from dataclasses import fields
from hashlib import blake2b

import numpy as np

from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording

SAMPLED_FILES = 16


def data_digest(recording: Recording) -> str:
    """Of every column in memory, which heavy files there are, and a sample of their contents."""
    digest = blake2b(repr((recording.read_options, recording.csi_layout)).encode(), digest_size=16)
    rows = np.linspace(0, len(recording) - 1, SAMPLED_FILES).astype(int)
    for column in (getattr(recording, field.name) for field in fields(recording)):
        if isinstance(column, np.ndarray):
            digest.update(
                np.ascontiguousarray(column, str if column.dtype == object else None).data
            )
        elif isinstance(column, LazyColumn):
            digest.update(bytes(key is None for key in column.keys))
            for measurement in map(column.get, rows):
                digest.update(b"" if measurement is None else measurement.tobytes())
    return digest.hexdigest()
