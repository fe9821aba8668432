"""The array that `Frame` holds to a sensor file's bytes: the inverse of `decoders`."""

import io

import cv2
import numpy as np

JPEG_QUALITY = 90


def encode_jpeg(image: np.ndarray) -> bytes:
    return _encode_image(image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])


def encode_png(image: np.ndarray) -> bytes:
    return _encode_image(image, ".png", [])


def encode_yolo_boxes(boxes: np.ndarray) -> bytes:
    """Every box gets class 0. Nine digits give each single-precision number back."""
    return "".join(f"0 {x:.9g} {y:.9g} {w:.9g} {h:.9g}\n" for x, y, w, h in boxes).encode()


def encode_npy(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


def encode_radar(cube: np.ndarray) -> bytes:
    """A converter's whole numbers as 16-bit I and Q, at half the size; anything else as it is."""
    if cube.ndim == 2:  # A list of detections.
        return encode_npy(cube)
    pairs = np.ascontiguousarray(cube, np.complex64)[..., None].view(np.float32)
    with np.errstate(invalid="ignore"):
        counts = pairs.astype(np.int16)
    return encode_npy(counts if np.array_equal(counts, pairs) else cube)


def _encode_image(image: np.ndarray, suffix: str, flags: list[int]) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), flags)[1].tobytes()
