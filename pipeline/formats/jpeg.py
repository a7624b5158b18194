"""An utterance's face crops as one JPEG strip."""

import cv2
import numpy as np

JPEG_QUALITY = 92


def encode_crops(crops: list[np.ndarray]) -> np.ndarray:
    """Stack RGB `crops`, each uint8 [size, size, 3], vertically. Return the JPEG's bytes as a uint8 array."""
    strip = cv2.cvtColor(np.concatenate(crops), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", strip, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].ravel()


def decode_crops(jpeg: np.ndarray) -> np.ndarray:
    """Decode a result of `encode_crops` to RGB crops, uint8 [crop_count, size, size, 3]."""
    strip = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return strip.reshape(-1, strip.shape[1], strip.shape[1], 3)
