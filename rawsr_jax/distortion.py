"""A lens's distortion, in the terms of a DNG's WarpRectilinear opcode."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Distortion:
    """Where in the raw's picture each place of the straightened one lies. Both have the (height, width) `size`.

    Lengths in the terms are in units of the distance from the centre to the farthest corner.
    """

    size: tuple[int, int]
    radial: np.ndarray  # (4,) weights of r, r^3, r^5 and r^7
    tangential: tuple[float, float] = (0, 0)
    centre: tuple[float, float] = (0.5, 0.5)  # y and x, as fractions of the picture

    def source(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractions of the straightened picture, as fractions of the raw's."""
        sides = np.array(self.size) / np.hypot(*(np.abs(np.subtract(self.centre, 0.5)) + 0.5) * self.size)
        dy, dx = ((at - middle) * side for at, middle, side in zip((y, x), self.centre, sides))
        square, (down, across) = dy * dy + dx * dx, self.tangential
        gain = np.polyval(self.radial[::-1], square) + 2 * (down * dy + across * dx)
        moved = (gain * dy + down * square, gain * dx + across * square)
        return self.centre[0] + moved[0] / sides[0], self.centre[1] + moved[1] / sides[1]

    def zoomed(self, field: float) -> Distortion:
        """The same lens, with `field` times as much of the scene in the straightened picture."""
        down, across = (term * field**2 for term in self.tangential)
        return replace(self, radial=self.radial * field ** np.arange(1, 8, 2), tangential=(down, across))

    def widest_field(self) -> float:
        """The largest zoom, of 0.5 to 1.5, that leaves no corner empty and folds nothing over; 0 if there is none."""
        along, ends = np.linspace(0, 1, 33), np.repeat([0.0, 1.0], 33)
        outline = np.append(np.tile(along, 2), ends), np.append(ends, np.tile(along, 2))
        low, high = 0.5, 1.5

        def fits(field: float) -> bool:
            lens = self.zoomed(field)
            rising = (np.diff(along * np.polyval(lens.radial[::-1], along**2)) > 0).all()
            return bool(rising and np.abs(np.array(lens.source(*outline)) - 0.5).max() <= 0.5 + 1e-9)

        if not fits(low):
            return 0
        for _ in range(20):
            low, high = ((low + high) / 2, high) if fits((low + high) / 2) else (low, (low + high) / 2)
        return low

    def bends(self) -> bool:
        """Whether it is worth resampling a picture for, and sound enough."""
        with np.errstate(all="ignore"):  # a damaged file's terms can be anything
            return self.amount() >= 1 and self.widest_field() > 0

    def amount(self) -> float:
        """The most pixels by which it differs from a plain zoom."""
        places = np.indices((17, 17)).reshape(2, -1) / 16
        ours, theirs = ((np.array(p).T - self.centre) * self.size for p in (places, self.source(*places)))
        return float(np.linalg.norm(theirs - ours * (ours * theirs).sum() / (ours * ours).sum(), axis=1).max())
