"""Mouth motion between two frames, from optical flow after compensating for head motion."""

import cv2
import numpy as np

from pipeline.faces.face import Face
from pipeline.faces.image_pyramid import ImagePyramid

PATCH_SIZE, PATCH_ZOOM = 64, 0.8  # wider than a crop, to include the chin
UPPER_FACE_REGION, MOUTH_REGION = (
    np.s_[15:37, 17:47],
    np.s_[38:54, 21:43],
)  # the eyes and nose; the lips and jaw
TARGET_CONTRAST = 40  # the standard deviation that a patch is scaled to
RESIDUAL_HEAD_MOTION = 0.03  # the fraction of head motion that remains at the mouth after compensation
MAX_MOTION_PIXELS = 0.6  # Larger values come from occlusion or flow errors, not from speech.

PIXEL_COORDINATES = np.dstack(
    [*np.meshgrid(np.arange(PATCH_SIZE), np.arange(PATCH_SIZE)), np.ones((PATCH_SIZE, PATCH_SIZE))]
)
AFFINE_FIT_MATRIX = np.linalg.pinv(PIXEL_COORDINATES[UPPER_FACE_REGION].reshape(-1, 3))


def crop_patch(pyramid: ImagePyramid, face: Face) -> np.ndarray:
    """Return the aligned face in grayscale, uint8 [PATCH_SIZE, PATCH_SIZE]."""
    return cv2.cvtColor(pyramid.crop_aligned_face(face.landmarks, PATCH_SIZE, PATCH_ZOOM), cv2.COLOR_RGB2GRAY)


def compute_optical_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Farneback flow between two patches, float32 [PATCH_SIZE, PATCH_SIZE, 2]."""
    return cv2.calcOpticalFlowFarneback(
        first, second, np.zeros((PATCH_SIZE, PATCH_SIZE, 2), np.float32), 0.5, 2, 9, 2, 5, 1.1, 0
    )


def compute_mouth_motion(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mouth motion between two `crop_patch` results, in pixels.

    An affine fit to the upper face's flow removes head motion. The result is the standard deviation of the
    residual flow in the mouth region, minus that in the upper face.
    """
    gain = TARGET_CONTRAST / (first[16:56, 16:48].std() + 4)
    first, second = (np.float32(gain) * image for image in (first, second))
    upper_flow = compute_optical_flow(first, second)[UPPER_FACE_REGION].reshape(-1, 2)
    head_flow = PIXEL_COORDINATES @ (AFFINE_FIT_MATRIX @ upper_flow)
    source_coordinates = (PIXEL_COORDINATES[..., :2] + head_flow).astype(np.float32)
    residual_flow = compute_optical_flow(
        first, cv2.remap(second, source_coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    )
    excess_motion = (
        residual_flow[MOUTH_REGION].std((0, 1))
        - residual_flow[UPPER_FACE_REGION].std((0, 1))
        - RESIDUAL_HEAD_MOTION * np.abs(upper_flow.mean(0))
    )
    return float(np.clip(excess_motion.sum(), 0, MAX_MOTION_PIXELS))
