"""Focal loss on the scores, and GIoU on the boxes. Letters: B pictures, C cells, K classes."""

import torch
from torch import Tensor
from torch.nn import functional

from streetveil.detect.grid import BOX_UNIT, MAX_LOG_SIZE
from streetveil.kinds import Kind
from streetveil.train.targets import NEGATIVE, POSITIVE, UNSURE

FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2.0
# A box that is a little off still hides the face; a face scored too low is published.
BOX_WEIGHT = 0.4
# Cells around an object's centre learn its box too, but matter less.
RING_WEIGHT = 0.1
# Above this score, an object of a class that nobody labelled there is taken to be real.
UNSURE_SCORE = 0.4


def flattened(levels: list[Tensor]) -> Tensor:
    """The network's levels as B x C x (K + 4), in the order of `cell_layout`."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1).float()


def focal_loss(logits: Tensor, state: Tensor) -> Tensor:
    """The summed focal loss of B x C x K logits, given each cell's state."""
    score = logits.sigmoid()
    negative = (state == NEGATIVE) | ((state == UNSURE) & (score < UNSURE_SCORE))
    against = (1 - FOCAL_ALPHA) * score**FOCAL_GAMMA * functional.softplus(logits) * negative
    found = logits[state == POSITIVE]
    towards = FOCAL_ALPHA * (-found).sigmoid() ** FOCAL_GAMMA * functional.softplus(-found)
    return against.sum() + towards.sum()


def box_loss(raw: Tensor, layout: Tensor, target_xyxy: Tensor) -> Tensor:
    """One minus GIoU, for N x 4 box channels at N x 3 cells of `cell_layout`."""
    unit_px = layout[:, 2:] * BOX_UNIT
    centre = layout[:, :2] + raw[:, :2] * unit_px
    size = raw[:, 2:].clamp(max=MAX_LOG_SIZE).exp() * unit_px
    low, high = centre - size / 2, centre + size / 2
    target_low, target_high = target_xyxy[:, :2], target_xyxy[:, 2:]
    shared = (high.minimum(target_high) - low.maximum(target_low)).clamp(min=0).prod(1)
    union = size.prod(1) + (target_high - target_low).prod(1) - shared
    hull = (high.maximum(target_high) - low.minimum(target_low)).prod(1)
    return 1 - shared / union + (hull - union) / hull


def summed_loss(outputs: Tensor, layout: Tensor, state: Tensor, target_xyxy: Tensor) -> Tensor:
    """The whole loss of flattened outputs, not yet divided by the number of positives."""
    picture, cell = (target_xyxy[..., 2] > target_xyxy[..., 0]).nonzero(as_tuple=True)
    boxes = box_loss(outputs[picture, cell, len(Kind) :], layout[cell], target_xyxy[picture, cell])
    weight = torch.where((state[picture, cell] == POSITIVE).any(1), 1.0, RING_WEIGHT)
    return focal_loss(outputs[..., : len(Kind)], state) + BOX_WEIGHT * (boxes * weight).sum()
