"""MTCNN (Zhang et al. 2016): a cascade of three networks that batches every step.

The image pyramid, the patches and non-maximum suppression (NMS) all run on the detector's device. A batch of
frames is uploaded once and its faces are downloaded once; in between, the host reads only candidate counts.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.faces.area_resize import (
    FrameResizer,
    integrate_with_opencv,
    integrate_with_torch,
    resize_windows,
)
from pipeline.faces.face import Face, compute_intersection_area
from pipeline.faces.mtcnn import Network
from pipeline.runtime.devices import configure_allocator

PNET_SIZE, PNET_STRIDE = 12, 2  # of PNet, in pixels
RNET_SIZE, ONET_SIZE = 24, 48
SCALE_FACTOR = 0.709
# Minimum face probabilities. The usual 0.6 for PNet detects 2% more faces, but is slower.
PNET_THRESHOLD, RNET_THRESHOLD = 0.8, 0.7
LEVEL_NMS_IOU, FRAME_NMS_IOU = 0.5, 0.7  # the IoU above which the lower-scoring box is suppressed
MAX_COVERED_FRACTION = 0.7  # of the smaller box; above it, the lower-scoring face is a duplicate


class Batching(NamedTuple):
    pixel_count: int  # of the frames in one call
    patch_pixel_count: int  # of the patches in one call of RNet or ONet
    pad: bool  # to a few static shapes, since cuDNN builds an execution plan for each new one
    integrate: Callable[[Sequence[np.ndarray], int, torch.device], Tensor]


BATCHING = {
    "cpu": Batching(4_000_000, 128 * RNET_SIZE**2, False, integrate_with_opencv),
    "cuda": Batching(15_000_000, 2_048 * RNET_SIZE**2, True, integrate_with_torch),
}


class Candidates(NamedTuple):
    frame_indices: Tensor  # [n]
    boxes: Tensor  # [n, 4]; MTCNN counts pixels from 1
    scores: Tensor  # [n]
    regressed_boxes: Tensor  # [n, 4]: `boxes` after the network's bounding-box regression

    def select(self, indices: Tensor) -> "Candidates":
        return Candidates(*(tensor.index_select(0, indices) for tensor in self))

    def apply_nms(self, max_iou: float, group_indices: Tensor | None = None) -> "Candidates":
        """Suppress overlapping boxes within each group, by default within each frame."""
        from torchvision.ops import batched_nms

        groups = self.frame_indices if group_indices is None else group_indices
        return self.select(batched_nms(self.boxes, self.scores, groups, max_iou))


class Pyramid(NamedTuple):
    resizers: Sequence[FrameResizer]  # one per level
    anchors: Tensor  # [positions, 4]: the box of each PNet output, over all levels
    level_indices: Tensor  # [positions]


@lru_cache(maxsize=4)
def build_pyramid(height: int, width: int, min_face: int, device: torch.device) -> Pyramid:
    """Return the resizers and anchors for frames of one size, with `min_face` pixels as the finest scale.

    Anchors are computed on the host: CUDA divides by multiplying with the reciprocal, which changes `floor`.
    """
    resizers, anchors, scale = [], [], PNET_SIZE / min_face
    while min(width, height) * scale >= PNET_SIZE:
        shape = int(height * scale + 1), int(width * scale + 1)
        resizers.append(FrameResizer.create((height, width), shape, device))
        rows, columns = (torch.arange(0, side - PNET_SIZE + PNET_STRIDE, PNET_STRIDE) for side in shape)
        corners = torch.cartesian_prod(rows, columns).flip(1)
        anchors.append((torch.cat([corners + 1, corners + PNET_SIZE], 1) / scale).floor())
        scale *= SCALE_FACTOR
    level_indices = torch.repeat_interleave(torch.tensor([*map(len, anchors)]))
    return Pyramid(resizers, torch.cat(anchors).to(device), level_indices.to(device))


class Detector:
    def __init__(self, device: torch.device, batching: Batching | None = None) -> None:
        configure_allocator()
        self.device, self.batching = device, batching or BATCHING[device.type]
        self.pnet, self.rnet, self.onet = (Network(name, device) for name in ("pnet", "rnet", "onet"))

    @torch.inference_mode()
    def __call__(self, frames: Sequence[np.ndarray], min_face: int, confidence: float) -> list[list[Face]]:
        """Return the faces in each RGB frame, by descending score. All `frames` have the same shape."""
        faces: list[list[Face]] = [[] for _ in frames]
        for row in self.run_cascade(frames, min_face):
            score, frame_faces, face = row[0], faces[int(row[1])], Face(row[2:6], row[6:].reshape(5, 2))
            if score >= confidence and all(
                compute_intersection_area(face, other)
                <= MAX_COVERED_FRACTION * min(face.size, other.size) ** 2
                for other in frame_faces
            ):
                frame_faces.append(face)
        return faces

    def run_cascade(self, frames: Sequence[np.ndarray], min_face: int) -> Sequence[np.ndarray]:
        """Return a row [score, frame index, box (4), landmarks (10)] per candidate, by descending score."""
        height, width, _ = frames[0].shape
        if min(width, height) * (PNET_SIZE / min_face) < PNET_SIZE:
            return []
        batch_size = len(frames)
        if self.batching.pad:
            power_of_two = max(4, 1 << (batch_size - 1).bit_length())
            batch_size = max(batch_size, min(power_of_two, self.batching.pixel_count // (height * width)))
        tables = self.batching.integrate(frames, batch_size, self.device)
        candidates = self.propose_boxes(
            tables, len(frames), build_pyramid(height, width, min_face, self.device)
        )
        if not len(candidates.scores):
            return []
        candidates, _, _ = self.refine_boxes(self.rnet, RNET_SIZE, tables, candidates)
        candidates = candidates.select((candidates.scores > RNET_THRESHOLD).nonzero()[:, 0]).apply_nms(
            FRAME_NMS_IOU
        )
        if not len(candidates.scores):
            return []
        candidates, windows, fractions = self.refine_boxes(self.onet, ONET_SIZE, tables, candidates)
        starts, stops = windows.unsqueeze(1).chunk(2, 2)
        landmarks = starts + (stops - starts) * fractions.reshape(-1, 2, 5).mT
        columns = candidates.scores, candidates.frame_indices.float(), candidates.regressed_boxes
        rows = torch.column_stack([*columns, landmarks.flatten(1)]).cpu().numpy()
        return list(rows[np.argsort(-rows[:, 0], kind="stable")])

    def propose_boxes(self, tables: Tensor, frame_count: int, pyramid: Pyramid) -> Candidates:
        """Run PNet on every level, and suppress overlaps within each level and then within each frame."""
        levels = [self.pnet(resize(tables)).flatten(1, 2) for resize in pyramid.resizers]
        outputs = torch.cat(levels, 1)[:frame_count]
        frame_indices, positions = torch.nonzero(outputs[..., 0] >= PNET_THRESHOLD, as_tuple=True)
        boxes, outputs = pyramid.anchors[positions], outputs[frame_indices, positions]
        regressed = boxes + outputs[:, 1:] * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        candidates = Candidates(frame_indices, boxes, outputs[:, 0], regressed)
        group_indices = frame_indices * len(levels) + pyramid.level_indices[positions]
        return candidates.apply_nms(LEVEL_NMS_IOU, group_indices).apply_nms(FRAME_NMS_IOU)

    def refine_boxes(
        self, network: Network, size: int, tables: Tensor, candidates: Candidates
    ) -> tuple[Candidates, Tensor, Tensor]:
        """Run `network` on the square around each box.

        Return the rescored candidates, the squares as integer windows, and ONet's landmarks.
        """
        candidates = candidates.select(candidates.frame_indices.argsort(stable=True))
        starts, stops = candidates.regressed_boxes.chunk(2, 1)
        centers, radii = (starts + stops) / 2, (stops - starts).amax(1, keepdim=True) / 2
        boxes = torch.cat([centers - radii, centers + radii], 1)
        windows = boxes.long()
        windows[:, 0::2].clamp_(1, tables.shape[2] - 1)
        windows[:, 1::2].clamp_(1, tables.shape[1] - 1)
        windows = torch.cat([windows[:, :2] - 1, windows[:, 2:].maximum(windows[:, :2])], 1)

        window_count, batch_size = len(windows), self.batching.patch_pixel_count // size**2
        padded_count = window_count + (-window_count % batch_size if self.batching.pad else 0)
        batches = (torch.arange(padded_count, device=self.device) % window_count).split(batch_size)
        patches = (
            resize_windows(tables, candidates.frame_indices[batch], windows[batch], size) for batch in batches
        )
        outputs = torch.cat([*map(network, patches)])[:window_count]
        regressed = boxes + outputs[:, 1:5] * (2 * radii + 1)
        return Candidates(candidates.frame_indices, boxes, outputs[:, 0], regressed), windows, outputs[:, 5:]
