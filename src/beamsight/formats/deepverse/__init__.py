"""DeepVerse 6G: ray-traced scenes, as MATLAB files beside a config.m."""
