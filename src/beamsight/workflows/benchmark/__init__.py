"""`bench`: the speed of `fusion` and of the published methods, side by side."""
