"""DNG opcode lists (DNG specification, chapter 7): their curves, their shading, and moving warps to a new frame."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rawsr_jax.distortion import Distortion
from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, between_nodes
from rawsr_jax.io.images import upright
from rawsr_jax.sampling import Cell

WARP_RECTILINEAR, WARP_FISHEYE, VIGNETTE, MAP_TABLE, MAP_POLYNOMIAL, GAIN_MAP = 1, 2, 3, 7, 8, 9
_BAD_PIXELS = (4, 5)  # these are found and filled in whether or not they are listed
_GAINS = (0.1, 64)  # the least and the most that shading can plausibly be


class Opcode(NamedTuple):
    """One processing step, from opcode list `stage`: 1 (as stored), 2 (linear) or 3 (demosaiced)."""

    stage: int
    kind: int
    version: int
    flags: int
    data: bytes


def parse_opcodes(stage: int, data: bytes) -> list[Opcode]:
    """The opcodes in a list's tag."""
    opcodes, offset = [], 4
    try:
        for _ in range(struct.unpack_from(">I", data)[0]):
            kind, version, flags, length = struct.unpack_from(">4I", data, offset)
            opcodes.append(Opcode(stage, kind, version, flags, *struct.unpack_from(f"{length}s", data, offset + 16)))
            offset += 16 + length
    except struct.error:
        raise InputError(f"its DNG opcode list {stage} is damaged") from None
    return opcodes


def pack_opcodes(opcodes: Sequence[Opcode]) -> bytes:
    """The inverse of `parse_opcodes`."""
    packed = (struct.pack(">4I", op.kind, op.version, op.flags, len(op.data)) + op.data for op in opcodes)
    return struct.pack(">I", len(opcodes)) + b"".join(packed)


def apply_curves(curves: Sequence[Opcode], counts: np.ndarray, black: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Stored (H, W, C) counts through tables and polynomials, as uint16 with black at 0 and white at 65535."""
    linear, levels = np.empty(counts.shape, np.uint16), np.linspace(0, 1, 2**16)
    for y, x in np.ndindex(black.shape[:2]):
        sites = np.s_[y :: len(black), x :: black.shape[1]]
        for out, row in zip(linear[sites], counts[sites]):
            out[:] = np.clip((row - black[y, x]) * np.float32(65535 / span) + 0.5, 0, 65535)
    for op in curves:
        top, left, bottom, right, plane, planes, down, across, size = struct.unpack_from(">9I", op.data)
        if op.kind == MAP_TABLE:
            table = np.pad(np.frombuffer(op.data, ">u2", size, 36), (0, 2**16), "edge")
        else:
            table = np.polyval(np.frombuffer(op.data, ">f8", size + 1, 36)[::-1], levels).clip(0, 1) * 65535 + 0.5
        area = linear[top : bottom or None : down, left : right or None : across, plane : plane + planes]
        area[:] = table.astype(np.uint16)[area]
    return linear


def shading(
    listed: Sequence[Opcode], y: np.ndarray, x: np.ndarray, shape: tuple[int, ...], cell: Cell | None, channels: int
) -> tuple[np.ndarray, tuple[Opcode, ...]]:
    """The (len(y), len(x), C) gain of maps and vignettes at fractions of the stored image, and the other opcodes."""
    colors = np.array(cell)[..., None] if cell else np.arange(channels).reshape(1, 1, -1)
    gains = np.ones((*colors.shape, len(y), len(x)))  # for each site of the pattern
    applied = [op for op in listed if op.kind in (GAIN_MAP, VIGNETTE) and op.stage > 1]
    try:
        with np.errstate(all="raise", under="ignore"):
            for op in applied:
                gains *= _vignette(op, y, x, shape) if op.kind == VIGNETTE else _gain_map(op, y, x, shape, colors)
        plausible = bool(_GAINS[0] <= gains.min() and gains.max() <= _GAINS[1])
    except struct.error, ValueError, IndexError, ArithmeticError:
        plausible = False
    if not plausible:
        raise InputError("its DNG gain map or vignette is damaged")
    by_color = np.stack([gains[colors == color].mean(0) for color in range(channels)], -1)
    return by_color, tuple(op for op in listed if op not in applied and op.kind not in _BAD_PIXELS)


def _gain_map(op: Opcode, y: np.ndarray, x: np.ndarray, shape: tuple[int, ...], colors: np.ndarray) -> np.ndarray:
    top, left, bottom, right, plane, planes, down, across, *points = struct.unpack_from(">10I", op.data)
    *spacing, origin_y, origin_x, maps = struct.unpack_from(">4dI", op.data, 40)
    table = np.frombuffer(op.data, ">f4", points[0] * points[1] * maps, 76).reshape(*points, maps)
    places, covered = [], []
    for axis, (at, origin, start, stop) in enumerate(((y, origin_y, top, bottom), (x, origin_x, left, right))):
        places.append((at - origin) / (spacing[axis] * (points[axis] - 1) or 1))
        pixels = at * shape[axis]
        outside = pixels - pixels.clip(start, stop or np.inf)
        covered.append(np.abs(outside) <= colors.shape[axis])
    values = np.where(np.outer(*covered), [between_nodes(table[..., n], *places) for n in range(maps)], 1)
    gains = np.ones((*colors.shape, len(y), len(x)))
    for (row, column, sample), color in np.ndenumerate(colors):
        number = (color if op.stage == 3 else sample) - plane  # once demosaiced, a plane is a colour
        if 0 <= number < planes and (row - top) % down == (column - left) % across == 0:
            gains[row, column, sample] = values[min(number, maps - 1)]
    return gains


def _vignette(op: Opcode, y: np.ndarray, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    *terms, centre_x, centre_y = struct.unpack(">7d", op.data)
    unit = np.hypot(max(centre_y, 1 - centre_y) * shape[0], max(centre_x, 1 - centre_x) * shape[1])
    radii = np.hypot((y[:, None] - centre_y) * shape[0], (x - centre_x) * shape[1]) / unit
    return np.polyval([*terms[::-1], 1], radii**2)


def move_opcode(opcode: Opcode, shape: tuple[int, int], orientation: int, region: Box) -> Opcode | None:
    """A warp of the stored image of `shape`, restated for an upright `region` of it. None if impossible.

    It gets green's terms for every plane, since the result's colours have been brought together already.
    """
    if opcode.stage != 3 or opcode.kind not in (WARP_RECTILINEAR, WARP_FISHEYE):
        return None
    head, width = 4, {WARP_RECTILINEAR: 6, WARP_FISHEYE: 4}[opcode.kind]
    if len(opcode.data) < head + 16 or (len(opcode.data) - head - 16) % (8 * width):
        raise InputError("its DNG lens correction is damaged")
    numbers = np.frombuffer(opcode.data, ">f8", offset=head)
    terms, centre = numbers[:-2].reshape(-1, width).astype(float), numbers[-2:]
    if len(terms) > 1:
        terms[:] = terms[1]

    corners = upright(np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]), orientation)  # stored (x, y) of upright corners
    turn = np.array([corners[0, 1] - corners[0, 0], corners[1, 0] - corners[0, 0]])  # stored to upright directions
    old_size, new_size = np.abs(turn) @ shape[::-1], np.array([region.width, region.height])
    old_centre = turn @ (centre - corners[0, 0]) * old_size
    new_centre = old_centre - (region.x, region.y)
    # Radii are in units of the distance from the centre to the farthest corner.
    old_unit, new_unit = (
        np.hypot(*np.maximum(c, size - c)) for c, size in ((old_centre, old_size), (new_centre, new_size))
    )
    scale = new_unit / old_unit
    if opcode.kind == WARP_RECTILINEAR:
        terms[:, :4] *= scale ** np.arange(0, 8, 2)
        terms[:, 4:] = (
            scale * (terms[:, :3:-1] @ turn.T)[:, ::-1]
        )  # the tangential terms are a vector, stored as (y, x)
    elif abs(scale - 1) > 1e-9:  # the fisheye's model is in atan(r), which does not rescale
        return None
    if not np.all((new_centre >= 0) & (new_centre <= new_size)):
        return None
    return opcode._replace(data=opcode.data[:head] + np.append(terms, new_centre / new_size).astype(">f8").tobytes())


def warp_to_distortion(opcode: Opcode, size: tuple[int, int]) -> Distortion:
    """The first plane of a rectilinear warp that `move_opcode` has moved to a picture of `size`."""
    numbers = np.frombuffer(opcode.data, ">f8", offset=4).astype(float)
    return Distortion(size, numbers[:4], (numbers[4], numbers[5]), (numbers[-1], numbers[-2]))


def distortion_to_warp(distortion: Distortion) -> Opcode:
    """The inverse of `warp_to_distortion`."""
    data = struct.pack(">I8d", 1, *distortion.radial, *distortion.tangential, *distortion.centre[::-1])
    return Opcode(3, WARP_RECTILINEAR, 0x01030000, 0, data)
