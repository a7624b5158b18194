"""A detected face, and the geometry of its box."""

from typing import NamedTuple

import numpy as np


class Face(NamedTuple):
    box: np.ndarray  # left, top, right, bottom
    landmarks: np.ndarray  # [5, 2]: the eyes, the nose and the corners of the mouth

    @property
    def size(self) -> float:
        """The geometric mean of the box's width and height, in pixels."""
        return float(np.sqrt(np.prod(self.box[2:] - self.box[:2])))


def compute_intersection_area(first: Face, second: Face) -> float:
    sides = np.minimum(first.box[2:], second.box[2:]) - np.maximum(first.box[:2], second.box[:2])
    return float(sides.clip(0).prod())


def compute_iou(first: Face, second: Face) -> float:
    """Return the intersection over union of the two boxes."""
    intersection = compute_intersection_area(first, second)
    return intersection / (first.size**2 + second.size**2 - intersection)
