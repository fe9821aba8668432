"""Fitting the camera's detector to a site. `fit` is the way in, and imports without torch."""
