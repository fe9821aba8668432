"""DeepSense 6G: real measurements, as a CSV index that names a file for each."""
