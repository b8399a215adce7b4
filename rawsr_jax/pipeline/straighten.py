"""The stage that undoes a lens's distortion."""

from dataclasses import dataclass

import cv2
import numpy as np

from rawsr_jax.distortion import Distortion
from rawsr_jax.frame import Box

_STEP = 16  # pixels between the nodes at which the map is worked out. It is straight between them to 0.01 pixel
_REACH = 3  # of the cubic, and a pixel to spare


@dataclass(frozen=True)
class Straighten:
    """For a picture of (height, width) `size`, which may be any multiple of the distortion's."""

    distortion: Distortion
    size: tuple[int, int]

    def needs(self, box: Box) -> Box:
        (top, bottom), (left, right) = (
            np.clip([np.floor(at.min()) - _REACH, np.ceil(at.max()) + _REACH], [0, 1], [n - 1, n]).astype(int).tolist()
            for at, n in zip(self._nodes(box), self.size)
        )
        return Box(left, top, right - left, bottom - top)

    def apply(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        source, y, x = self.needs(box), box.y % _STEP + _STEP, box.x % _STEP + _STEP
        rows, columns = (
            cv2.resize((at - start).astype("f4"), None, fx=_STEP, fy=_STEP)[y : y + box.height, x : x + box.width]
            for at, start in zip(self._nodes(box), (source.y, source.x))
        )
        return cv2.remap(pixels, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def _nodes(self, box: Box) -> list[np.ndarray]:
        """Source rows and columns at the middles of the picture's own squares, so that every box has the same map."""
        y, x = (
            (np.arange(start // _STEP - 1, (start + length - 1) // _STEP + 2) + 0.5) * _STEP / side
            for start, length, side in zip((box.y, box.x), (box.height, box.width), self.size)
        )
        return [at * side - 0.5 for at, side in zip(self.distortion.source(y[:, None], x[None]), self.size)]


def straightened(pixels: np.ndarray, distortion: Distortion) -> np.ndarray:
    """A whole small (H, W, C) picture."""
    height, width = pixels.shape[:2]
    stage, whole = Straighten(distortion, (height, width)), Box(0, 0, width, height)
    return stage.apply(pixels[stage.needs(whole).slices], whole)
