"""The stage that reduces by whole ratios. Each new pixel is a plain mean, so it needs no interpolator."""

from dataclasses import dataclass

import cv2
import numpy as np

from rawsr_jax.frame import Box


@dataclass(frozen=True)
class Reduce:
    """So many `rows` and `columns` become one pixel."""

    rows: int
    columns: int

    def needs(self, box: Box) -> Box:
        return Box(box.x * self.columns, box.y * self.rows, box.width * self.columns, box.height * self.rows)

    def apply(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        return cv2.resize(pixels, (box.width, box.height), interpolation=cv2.INTER_AREA)
