"""A user's own table, arrays and sensor streams."""
