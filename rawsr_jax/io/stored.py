"""A raw as its file stores it: what each reader gives, and `raws` makes into a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tifffile

from rawsr_jax.frame import Box
from rawsr_jax.io.opcodes import Opcode
from rawsr_jax.io.profiles import SRGB
from rawsr_jax.sampling import Cell


@dataclass(frozen=True, eq=False)
class Stored:
    """The sensor's active area before it is turned upright. C is the number of its colours."""

    counts: np.ndarray  # (H, W, 1) for a mosaic, else (H, W, C)
    cell: Cell | None
    black: np.ndarray  # (P, Q, 1 or C), repeating from the origin
    span: np.ndarray  # (C,) the stated white less black
    as_shot: np.ndarray | None  # (C,) white balance
    xyz_to_camera: np.ndarray | None  # (C, 3) under D65; None for a camera that is not known
    crop: Box
    aspect: float  # a pixel's width over its height
    orientation: int
    preview: bytes | np.ndarray | None  # a JPEG or a bitmap
    facts: dict[str, Any] = field(default_factory=dict)  # LibRaw's reading of the date, exposure, lens and author
    tags: dict[int, tifffile.TiffTag] = field(default_factory=dict)  # of a DNG
    opcodes: tuple[Opcode, ...] = ()  # that are still to be applied
    noise: tuple[float, float] | None = None  # shot and read variance, in units of the span


def rendering_matrix(xyz_to_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(3, C) white-balanced values to linear sRGB, and the (C,) white balance for daylight."""
    if len(xyz_to_camera) == 1:
        return np.ones((3, 1)), np.ones(1)
    from_srgb = xyz_to_camera @ SRGB.to_xyz
    return np.linalg.pinv(from_srgb / from_srgb.sum(1, keepdims=True)), 1 / from_srgb.sum(1)
