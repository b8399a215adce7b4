"""DNG opcode lists (DNG specification, chapter 7): applying gain maps, and carrying lens corrections to a new frame."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rawsr_jax.errors import InputError
from rawsr_jax.frame import Box, Cell
from rawsr_jax.io.images import upright

WARP_RECTILINEAR, WARP_FISHEYE, VIGNETTE, MAP_POLYNOMIAL, GAIN_MAP = 1, 2, 3, 8, 9
_BAND = 256  # rows at a time, to bound memory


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


def apply_gain_map(
    opcode: Opcode, counts: np.ndarray, cell: Cell | None, black: np.ndarray, white: float, inset: tuple[int, int]
) -> float:
    """Scale stored (H, W, C) `counts` in place, and return the mean gain. They start `inset` into the active area."""
    try:
        top, left, bottom, right, plane, planes, *pitch, rows, columns = struct.unpack_from(">10I", opcode.data)
        *spacing, origin_y, origin_x, maps = struct.unpack_from(">4dI", opcode.data, 40)
        table = np.frombuffer(opcode.data, ">f4", rows * columns * maps, 76).reshape(rows, columns, maps)
    except (struct.error, ValueError):
        raise InputError("its DNG gain map is damaged") from None
    if not (table.size and all(pitch) and np.isfinite(table).all()):
        raise InputError("its DNG gain map is damaged")

    def along(axis: int, start: int, stop: int, origin: float) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that the map covers, and their weights on its points."""
        extent = counts.shape[axis] + inset[axis]
        at = np.arange(start, min(stop, extent), pitch[axis])
        at = at[at >= inset[axis]]
        position = np.clip(((at + 0.5) / extent - origin) / (spacing[axis] or 1), 0, table.shape[axis] - 1)
        shares = np.maximum(1 - np.abs(position[:, None] - np.arange(table.shape[axis])), 0)
        return at - inset[axis], shares.astype(np.float32)

    (ys, y_shares), (xs, x_shares) = along(0, top, bottom, origin_y), along(1, left, right, origin_x)
    by_site = cell is not None and opcode.stage == 3  # a plane is then a colour of the mosaic
    for color in range(plane, min(plane + planes, 4 if by_site else counts.shape[2]) if len(xs) else 0):
        across = table[..., min(color - plane, maps - 1)].astype(np.float32) @ x_shares.T
        for start in range(0, len(ys), _BAND):
            y, gain = ys[start : start + _BAND], y_shares[start : start + _BAND] @ across
            if cell and by_site:
                gain[np.array(cell)[y % len(cell)][:, xs % len(cell[0])] != color] = 1
            channel = 0 if by_site else color
            values = counts[y[0] : y[-1] + 1 : pitch[0], xs[0] : xs[-1] + 1 : pitch[1], channel]
            floor = black[:, xs % black.shape[1], channel][y % len(black)]
            values[:] = np.where(values >= white, white, np.clip((values - floor) * gain + floor + 0.5, 0, white))
    return float(table.mean())


def move_opcode(opcode: Opcode, shape: tuple[int, int], orientation: int, region: Box) -> Opcode | None:
    """A lens correction of the stored image of `shape`, restated for an upright `region` of it. None if impossible.

    A warp gets green's terms for every plane, since the result's colours have been brought together already.
    """
    if opcode.stage != 3 or opcode.kind not in (WARP_RECTILINEAR, WARP_FISHEYE, VIGNETTE):
        return None
    head = 0 if opcode.kind == VIGNETTE else 4
    width = {WARP_RECTILINEAR: 6, WARP_FISHEYE: 4, VIGNETTE: 5}[opcode.kind]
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
    if opcode.kind == VIGNETTE:
        terms *= scale ** np.arange(2, 12, 2)
    elif opcode.kind == WARP_RECTILINEAR:
        terms[:, :4] *= scale ** np.arange(0, 8, 2)
        terms[:, 4:] = (
            scale * (terms[:, :3:-1] @ turn.T)[:, ::-1]
        )  # the tangential terms are a vector, stored as (y, x)
    elif abs(scale - 1) > 1e-9:  # the fisheye's model is in atan(r), which does not rescale
        return None
    if not np.all((new_centre >= 0) & (new_centre <= new_size)):
        return None
    return opcode._replace(data=opcode.data[:head] + np.append(terms, new_centre / new_size).astype(">f8").tobytes())
