"""The distortion that a reference has had taken out, read from its alignment with the raw."""

import numpy as np

from rawsr_jax.distortion import Distortion
from rawsr_jax.look.registration import Alignment

_RADII = np.linspace(0, 1, 65)
# A bend must pass this many standard errors, and a pixel of the reference. Nine uncorrected previews gave under 6
# or under 0.8, and a corrected one gave 23 and 1.6.
_ERRORS = 6
_SURE = 0.6  # correlation of local contrast
_LEAST_REACH = 0.7  # half-diagonals. A square crop has 0.78; less says little of the corners
_SAME_FIELD = 0.06  # a reference that shows this much less than it could has not been cropped, only corrected


def reference_distortion(alignment: Alignment, size: tuple[int, int]) -> Distortion | None:
    """What gives a picture of (height, width) the reference's lines and field. None if slight or doubtful."""
    corrected = _RADII + _RADII[:, None] ** [3, 5] @ alignment.warp[6:]
    if alignment.score < _SURE or alignment.reach < _LEAST_REACH or (np.diff(corrected) <= 0).any():
        return None
    everywhere, seen = _bends(_RADII), _bends(_RADII * alignment.reach)
    error = np.sqrt(np.einsum("ri,ij,rj->r", everywhere, alignment.doubt, everywhere).max())
    pixel = 2 / np.hypot(*size) / alignment.scale(size)
    bend = np.abs(seen @ alignment.warp[6:])
    if bend.max() < max(_ERRORS * error, pixel):
        return None
    lens = Distortion(size, np.linalg.lstsq(corrected[:, None] ** [1, 3, 5, 7], _RADII)[0])
    widest, own = lens.widest_field(), max(np.divide(alignment.reference.shape[:2], size)) / alignment.scale(size)
    return lens.zoomed(own if 0 < 1 - own / widest < _SAME_FIELD else widest) if lens.bends() else None


def _bends(radii: np.ndarray) -> np.ndarray:
    """(N, 2) shifts of the two radial terms, less the part that is a zoom and so bends no line."""
    shifts = radii[:, None] ** [3, 5]
    return shifts - np.outer(radii, radii @ shifts) / (radii @ radii)
