"""Cropping small patches from a large frame without aliasing, through an image pyramid."""

import math

import cv2
import numpy as np

# The alignment template, in fractions of the crop's side: the mean landmark positions in FER-2013.
EYE_Y, MOUTH_Y, EYE_DISTANCE = 0.39, 0.79, 0.37


class ImagePyramid:
    """An RGB image, uint8 [height, width, 3], and lazily computed levels of half the previous resolution."""

    def __init__(self, image: np.ndarray) -> None:
        self.height, self.width = image.shape[:2]
        self.image, self.levels = image, [image]

    def get_level(self, max_factor: float) -> tuple[np.ndarray, int]:
        """Return the smallest level that is downscaled by at most `max_factor`, and its actual factor."""
        depth = int(math.log2(max(1, min(max_factor, self.height, self.width))))
        while len(self.levels) <= depth:
            previous_level = self.levels[-1]
            even_sized = previous_level[
                : previous_level.shape[0] // 2 * 2, : previous_level.shape[1] // 2 * 2
            ]
            self.levels.append(cv2.resize(even_sized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return self.levels[depth], 2**depth

    def crop_box(self, box: np.ndarray, size: int) -> np.ndarray:
        """Resize `box` (left, top, right, bottom) to uint8 [size, size, 3]."""
        left, top, right, bottom = box
        image, factor = self.get_level(min(right - left, bottom - top) / size)
        matrix = [[(right - left) / size, 0, left], [0, (bottom - top) / size, top]]
        return warp_square(image, np.array(matrix) / factor, size)

    def crop_aligned_face(self, landmarks: np.ndarray, size: int, zoom: float = 1.0) -> np.ndarray:
        """Return uint8 [size, size, 3], rotated and scaled so that `landmarks` [5, 2] match the template.

        A `zoom` below 1 includes more of the surroundings. Points are computed as complex numbers.
        """
        left_eye, right_eye, _, *mouth_corners = landmarks @ [1, 1j]
        eye_center, mouth_center = (left_eye + right_eye) / 2, sum(mouth_corners) / 2
        # Yaw foreshortens the first estimate and pitch the second, so the longer one sets the scale.
        side_from_eyes, side_from_mouth = (
            (right_eye - left_eye) / EYE_DISTANCE,
            (mouth_center - eye_center) * -1j / (MOUTH_Y - EYE_Y),
        )
        side = (
            max(abs(side_from_eyes), abs(side_from_mouth), 1.0)
            / zoom
            * np.exp(1j * np.angle(side_from_eyes + side_from_mouth))
        )
        origin = (eye_center + mouth_center) / 2 - side * (0.5 + 0.5j * (EYE_Y + MOUTH_Y))
        pixel_step = side / size
        image, factor = self.get_level(abs(pixel_step))
        matrix = [
            [pixel_step.real, -pixel_step.imag, origin.real],
            [pixel_step.imag, pixel_step.real, origin.imag],
        ]
        return warp_square(image, np.array(matrix) / factor, size)


def warp_square(image: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Sample [size, size, 3]. The affine `matrix` [2, 3] maps it into `image`, from pixel corners."""
    matrix[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2  # OpenCV measures from a pixel's center.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
