"""beamsight's own format: plain tables, and a file for each measurement."""

from beamsight.formats.native.reader import Context, read_context

__all__ = ["Context", "read_context"]
