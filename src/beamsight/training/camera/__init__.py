"""Fitting the camera's detector to a site. Only `network` needs torch."""
