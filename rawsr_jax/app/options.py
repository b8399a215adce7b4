"""The options of `rawsr upscale`, and the checks on them that need no file."""

import os
from dataclasses import dataclass
from pathlib import Path

from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.frame import Box
from rawsr_jax.io.profiles import COLOR_SPACES
from rawsr_jax.models.choice import Model
from rawsr_jax.pipeline.controls import Controls
from rawsr_jax.pipeline.enlarger import SCALES, check_scale

PathLike = str | os.PathLike[str]
FORMATS = ("tiff", "jpeg", "png", "dng")
_RANGES = {"long_edge": (16, 10**6), "dpi": (1, 65_535), "exposure": (-8, 8), "quality": (1, 100)}
_CHOICES = {"color_space": (None, *COLOR_SPACES), "distortion": ("auto", "keep"), "depth": (None, 8, 16)}


@dataclass(frozen=True)
class Options:
    """Each is the command's option of the same name."""

    model: Model = "fast"
    reference: PathLike = "auto"
    scale: float | None = None
    long_edge: int | None = None
    strength: float = 1.0
    denoise: float = 1.0
    exposure: float = 0.0
    distortion: str = "auto"
    crop: tuple[int, int, int, int] | None = None
    color_space: str | None = None
    depth: int | None = None
    quality: int | None = None
    dpi: int | None = None
    compare: bool = False
    compress: bool = False
    strip_metadata: bool = False

    def __post_init__(self) -> None:
        self.controls()
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UsageError(f"{name.replace('_', ' ')} must be from {least} to {most}, not {value}")
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                listed = ", ".join(map(str, filter(None, allowed)))
                raise UsageError(f"{name.replace('_', ' ')} must be one of {listed}, not {value!r}")
        if self.scale is not None:
            check_scale(self.scale)
            if self.long_edge is not None:
                raise UsageError("give a scale or a long edge, not both")
        if self.crop is not None and (len(self.crop) != 4 or min(self.crop[:2]) < 0 or min(self.crop[2:]) < 1):
            raise UsageError("the crop must be X,Y,W,H, with X and Y from 0 and W and H from 1")
        if self.reference_file and not self.reference_file.is_file():
            raise UsageError(f"the reference must be auto, none or a file, and there is no file {self.reference}")

    @property
    def reference_file(self) -> Path | None:
        """The reference, if the user named one."""
        return None if self.reference in ("auto", "none") else Path(self.reference)

    @property
    def box(self) -> Box | None:
        """The crop."""
        return Box(*map(int, self.crop)) if self.crop else None

    @property
    def size_tag(self) -> str:
        """How a result's name gives its size."""
        return f"{self.long_edge}px" if self.long_edge else f"{self.scale or 2:g}x"

    def controls(self) -> Controls:
        """The strength and the denoising."""
        return Controls(self.strength, self.denoise)

    def scale_for(self, region: Box) -> float:
        """The ratio of the result's size to a region's."""
        longest = max(region.width, region.height)
        if self.long_edge and self.long_edge > SCALES[1] * longest:
            raise InputError(f"a long edge of {self.long_edge} is more than {SCALES[1]} times its {longest} pixels")
        return self.long_edge / longest if self.long_edge else self.scale or 2

    def sample_type(self, format: str) -> str:
        """Of a finished picture."""
        return "uint8" if format == "jpeg" or self.depth == 8 else "uint16"

    def check_format(self, format: str) -> None:
        """Refuse an option that the format would ignore."""
        if format == "dng" and self.color_space:
            raise UsageError("a DNG holds the camera's own RGB, so it takes no colour space")
        if (format, self.depth) in (("dng", 8), ("jpeg", 16)):
            raise UsageError(f"a {format.upper()} cannot have a depth of {self.depth} bits")
        if format != "jpeg" and self.quality:
            raise UsageError(f"only a JPEG has a quality, and {format.upper()} is lossless")
