"""First steps on a scene measurement, which our front ends and the papers' share."""

import numpy as np

from beamsight.support.errors import BeamsightError


def shrunk(image: np.ndarray, width_px: int, height_px: int) -> np.ndarray:
    """Without aliasing. Exact halving is OpenCV's fast path, so that goes as far as it can."""
    import cv2  # Slow to import, and most models have no camera.

    while image.shape[1] >= 2 * width_px and image.shape[0] >= 2 * height_px:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    is_near = image.shape[1] < 2 * width_px and image.shape[0] < 2 * height_px
    how = cv2.INTER_LINEAR if is_near else cv2.INTER_AREA
    return cv2.resize(image, (width_px, height_px), interpolation=how)


def valid_points(cloud: np.ndarray) -> np.ndarray:
    """(point, 3) without the rays that had no return."""
    x_m, y_m, z_m = cloud.T[:3]
    size_m = np.abs(x_m) + np.abs(y_m) + np.abs(z_m)
    is_valid = (size_m > 0) & (size_m < np.inf)
    return cloud[:, :3] if is_valid.all() else cloud[is_valid, :3]


def check_cube(cube: np.ndarray, num_samples: int) -> None:
    if cube.ndim != 3:
        raise BeamsightError("this model takes the radar's raw cubes, and not its detections")
    if cube.shape[1] != num_samples:
        raise BeamsightError(
            f"radar cubes have {cube.shape[1]} samples a chirp, "
            f"and the model was trained on {num_samples}"
        )
