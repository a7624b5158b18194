"""Area interpolation from a summed-area table, equal to `adaptive_avg_pool2d` at a fraction of its cost."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def integrate_with_opencv(frames: Sequence[np.ndarray], batch_size: int, device: torch.device) -> Tensor:
    """Return the summed-area tables of RGB `frames`, int32 [batch_size, height + 1, width + 1, 3].

    Tables past `len(frames)` are zero. Sums may overflow on a large frame; their differences are still exact.
    """
    height, width, _ = frames[0].shape
    tables = np.empty((batch_size, height + 1, width + 1, 3), np.int32)
    for frame, table in zip(frames, tables, strict=False):
        cv2.integral(frame, table)
    tables[len(frames) :] = 0
    return torch.from_numpy(tables).to(device)


def integrate_with_torch(frames: Sequence[np.ndarray], batch_size: int, device: torch.device) -> Tensor:
    """Return what `integrate_with_opencv` does, computed on `device` so that only 8-bit pixels are copied."""
    pixels = torch.zeros((batch_size, *frames[0].shape), dtype=torch.uint8, device=device)
    for index, frame in enumerate(frames):
        pixels[index].copy_(torch.from_numpy(frame), non_blocking=True)
    # A GPU parallelizes a scan over the trailing dimensions, so each scan runs along dimension 1.
    row_sums = pixels.transpose(1, 2).contiguous().cumsum(1, dtype=torch.int32)
    sums = row_sums.transpose(1, 2).contiguous().cumsum(1, dtype=torch.int32)
    return functional.pad(sums, (0, 0, 1, 0, 1, 0))


def compute_cell_edges(starts: Tensor, stops: Tensor, cell_count: int) -> tuple[Tensor, Tensor]:
    """Divide ranges [..., 1] into cells. Return their start and stop indices, rounded outwards."""
    edges = (stops - starts) * torch.arange(cell_count + 1, device=starts.device)
    return starts + edges[..., :-1] // cell_count, starts + (edges[..., 1:] + (cell_count - 1)) // cell_count


def compute_cell_areas(heights: Tensor, widths: Tensor) -> Tensor:
    """Return float32 [..., rows, columns * 3]. Broadcasting over three channels would not be vectorized."""
    return heights.float().unsqueeze(-1) * widths.float().repeat_interleave(3, -1).unsqueeze(-2)


class FrameResizer(NamedTuple):
    """The precomputed indices that resize whole frames of one size to another."""

    tops: Tensor
    bottoms: Tensor
    lefts: Tensor  # into a table row of interleaved channels, as is `rights`
    rights: Tensor
    areas: Tensor

    @classmethod
    def create(cls, source_shape: Sequence[int], target_shape: Sequence[int], device: torch.device) -> Self:
        (tops, bottoms), (lefts, rights) = (
            compute_cell_edges(torch.tensor([0]), torch.tensor([source]), target)
            for source, target in zip(source_shape, target_shape, strict=True)
        )
        columns = ((3 * edges[:, None] + torch.arange(3)).ravel() for edges in (lefts, rights))
        areas = compute_cell_areas(bottoms - tops, rights - lefts)
        return cls(*(tensor.to(device) for tensor in (tops, bottoms, *columns, areas)))

    def __call__(self, tables: Tensor) -> Tensor:
        """Return float32 [batch_size, height, width, 3]."""
        rows = tables.flatten(2).flatten(0, 1)
        offsets = torch.arange(0, len(rows), tables.shape[1], device=rows.device)[:, None]
        bands = functional.embedding(offsets + self.bottoms, rows).sub_(
            functional.embedding(offsets + self.tops, rows)
        )
        lefts, rights = (edges.expand(*bands.shape[:2], -1) for edges in (self.lefts, self.rights))
        sums = bands.gather(2, rights).sub_(bands.gather(2, lefts))
        return sums.float().div_(self.areas).unflatten(2, (-1, 3))


def resize_windows(tables: Tensor, frame_indices: Tensor, windows: Tensor, size: int) -> Tensor:
    """Resize integer boxes [n, 4] in the frames `frame_indices` [n] to float32 [n, size, size, 3]."""
    _, row_count, column_count, _ = tables.shape
    starts, stops = compute_cell_edges(windows[:, :2, None], windows[:, 2:, None], size)
    (lefts, tops), (rights, bottoms) = starts.unbind(1), stops.unbind(1)
    top_offsets, bottom_offsets = (
        (rows + frame_indices[:, None] * row_count) * column_count for rows in (tops, bottoms)
    )

    def gather_corners(offsets: Tensor, columns: Tensor) -> Tensor:
        return tables.view(-1, 3).index_select(0, (offsets[:, :, None] + columns[:, None]).ravel())

    sums = gather_corners(bottom_offsets, rights).sub_(gather_corners(bottom_offsets, lefts))
    sums.sub_(gather_corners(top_offsets, rights)).add_(gather_corners(top_offsets, lefts))
    areas = compute_cell_areas(bottoms - tops, rights - lefts)
    return sums.float().view_as(areas).div_(areas).unflatten(2, (-1, 3))
