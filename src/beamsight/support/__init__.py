"""Plumbing that every layer may use: errors, limits, safe writing, progress bars."""
