"""A frame through the whole pipeline: the tile program at twice the size, then straightening and resizing."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import jax
import numpy as np

from rawsr_jax import ops
from rawsr_jax.distortion import Distortion
from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.frame import Box, Frame, mirrored_window
from rawsr_jax.measure.measurements import Measurements, unmeasured
from rawsr_jax.models import Weights
from rawsr_jax.models.weights import solved_weights
from rawsr_jax.pipeline.controls import Controls, blur_spread, scaled_blur
from rawsr_jax.pipeline.plan import Plan, Settings
from rawsr_jax.pipeline.reduce import Reduce
from rawsr_jax.pipeline.straighten import Straighten
from rawsr_jax.pipeline.tile_program import for_restoring, render_tile, restore_tile
from rawsr_jax.runtime.kernels import inference_variables
from rawsr_jax.runtime.tiler import Progress, Stage, Tiles
from rawsr_jax.sampling import BAYER, Sampling

SCALES = (0.25, 4)
# In raw pixels. The first two keep `fast`'s scratch memory under 32 MiB, past which glibc maps it anew for each tile.
# Only a wide halo makes up for that.
_BAYER_TILE, _OTHER_SENSOR_TILE, _WIDE_HALO_TILE, _ACCELERATOR_TILE = 336, 304, 408, 1536
_AHEAD = ThreadPoolExecutor(1)


@dataclass(frozen=True, eq=False)
class Finish:
    """How restored values become pixels: a neutral rendering, any look, and any change of colour space."""

    matrix: np.ndarray | None  # (3, C) white-balanced values to linear RGB; None keeps camera RGB, for a DNG
    gamma: float | None = None
    look: ops.Look | None = None
    output_matrix: np.ndarray | None = None
    output_gamma: float | None = None
    dtype: str = "uint16"
    exposure: float = 0  # stops, before the look

    @property
    def linear(self) -> bool:
        """Whether the pixels are in proportion to the light."""
        return self.matrix is None or self.gamma == 1


def check_scale(scale: float) -> None:
    """Raise `UsageError` if it is out of range."""
    if not SCALES[0] <= scale <= SCALES[1]:
        raise UsageError(f"the scale must be from {SCALES[0]} to {SCALES[1]}, not {scale}")


class Enlarger:
    """One frame, measured and ready. A region is in the straightened picture's square pixels, before `scale`.

    A model that needs a reference is given a rendering of the raw, unless `reference` has (H, W, 3) float32 sRGB that
    is aligned with the frame's counts. `live` is for a view, which asks for small boxes and goes on changing the
    controls: one program then serves all their values.
    """

    def __init__(
        self,
        frame: Frame,
        measured: Measurements,
        finish: Finish,
        controls: Controls | None = None,
        *,
        scale: float = 2,
        distortion: Distortion | None = None,
        live: bool = False,
        tile: int | None = None,
        reference: np.ndarray | None = None,
    ) -> None:
        controls, varying = controls or Controls(), live and controls is not None
        self.frame, self.scale, self._reference, self._live = frame, scale, reference, live
        model, doubled = measured.weights.model, (2 * frame.crop.height, 2 * frame.crop.width)
        self.size = tuple(map(self._scaled, frame.size))
        same_size = self.size == (frame.crop.height, frame.crop.width) and not (distortion or live)
        plan = Plan(
            frame.sampling,
            model,
            tile or _tile_side(frame.sampling, model.halo),
            finish.dtype,
            blend=not model.estimates_blur and (varying or controls.strength != 1),
            grain=varying or controls.denoise != 1,
            camera_rgb=finish.matrix is None,
            shaded=bool(np.ptp(frame.shading, axis=(0, 1)).any()),
            look_gamma=finish.gamma,
            output_gamma=finish.output_gamma,
            ratio=1 if same_size else 2,
        )
        self.plan = replace(plan, tile=plan.tile // plan.stride * plan.stride)
        settings = _settings(self.plan, frame, measured, finish, controls)
        self._settings = itertools.cycle([jax.device_put(settings, device) for device in jax.local_devices()])
        stages: list[Stage] = [Straighten(distortion, doubled)] if distortion else []
        ratios, rests = np.divmod(doubled, self.size)
        if not rests.any():
            stages += [Reduce(*ratios.tolist())] * (self.size != doubled and not same_size)
        else:
            from rawsr_jax.pipeline.resize import Resize  # SciPy is slow to import

            stages.append(Resize(doubled, (self.size[0], self.size[1])))
        channels = frame.channels if finish.matrix is None else 3
        self._tiles = Tiles(self._compute, plan.ratio * self.plan.tile, channels, finish.dtype, stages=stages)

    def box(self, region: Box | None = None) -> Box:
        """Where a region lies in the result."""
        if region is None:
            return Box(0, 0, self.size[1], self.size[0])
        width, height = self._scaled(region.width), self._scaled(region.height)
        x, y = (
            min(round(start * self.scale), room)
            for start, room in zip(region, (self.size[1] - width, self.size[0] - height))
        )
        return Box(x, y, width, height)

    def bands(self, region: Box | None = None, progress: Progress | None = None) -> Iterator[np.ndarray]:
        """The result from top to bottom, as (rows, width, C) arrays."""
        return self._on_grid(self.box(region)).bands(self.box(region), progress)

    def pixels(self, region: Box | None = None) -> np.ndarray:
        """The result as one array."""
        return self.pixels_in(self.box(region))

    def pixels_in(self, box: Box) -> np.ndarray:
        """A box of the result's own pixels."""
        return self._on_grid(box).pixels(box)

    def compile(self) -> jax.stages.Compiled:
        """Make the program that restores tiles."""
        return restore_tile.compiled(*for_restoring(self.plan, next(self._settings)), *self._inputs(0, 0))

    def _scaled(self, length: int) -> int:
        return max(round(length * self.scale), 1)

    def _on_grid(self, box: Box) -> Tiles:
        """The grid is the frame's, so a crop has the full run's very pixels. A live view takes the fewest tiles."""
        first, crop = self._tiles.needs(box) if self._live else Box(0, 0, 0, 0), self.frame.crop
        ratio = self.plan.ratio
        y, x = (
            ratio * (start // ratio - (start // ratio + edge - origin) % self.plan.stride)
            for start, edge, origin in zip((first.y, first.x), (crop.y, crop.x), self.frame.origin)
        )
        return replace(self._tiles, anchor=(y, x))

    def _compute(self, y: int, x: int) -> np.ndarray:
        pixels, finite = render_tile(self.plan, next(self._settings), *self._inputs(y, x))
        if not finite:
            raise InputError("the model gave values that are not finite; its weights may be damaged")
        return np.asarray(pixels)

    def _inputs(self, y: int, x: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        plan, crop, reference = self.plan, self.frame.crop, self._reference
        y, x = y // plan.ratio, x // plan.ratio
        top, left = crop.y + y, crop.x + x
        window = self.frame.window(top - plan.halo, left - plan.halo, *(plan.tile + 2 * plan.halo,) * 2)
        bounds = (np.array([[y], [x]]) + [0, plan.tile]) / [[crop.height], [crop.width]]
        if reference is not None:
            around = Box(left - plan.reach, top - plan.reach, *(plan.tile + 2 * plan.reach,) * 2)
            reference = mirrored_window(reference, around, (2, 2))
        return window, bounds.astype(np.float32), reference


def compile_ahead(frame: Frame, weights: Weights | None, controls: Controls, *, live: bool = False) -> None:
    """Start on the program that will restore a frame, so that it is compiled or loaded while the frame is measured.

    That of a model that renders depends on the look, and must wait. Any error comes again where the program is used.
    """
    if weights and weights.model.linear_output:
        _AHEAD.submit(lambda: Enlarger(frame, unmeasured(weights), Finish(None), controls, live=live).compile())


def _settings(plan: Plan, frame: Frame, measured: Measurements, finish: Finish, controls: Controls) -> Settings:
    shading = frame.shading * np.ones(frame.channels, np.float32)
    blur = scaled_blur(measured.blur, controls.strength) if plan.model.estimates_blur else measured.blur
    return Settings(
        gains=frame.gains.astype(np.float32),
        lift=measured.lift,
        noise=measured.noise,
        fringes=measured.fringes,
        blur=blur,
        half_size=np.array(frame.size, np.float32) / np.float32(np.hypot(*frame.size)),
        shading=np.moveaxis(shading / frame.headroom if finish.matrix is None else shading, -1, 0),
        white=np.float32(frame.white),
        top=np.float32(frame.top),
        exposure=np.float32(2**finish.exposure),
        matrix=finish.matrix,
        look=finish.look,
        output_matrix=finish.output_matrix,
        strength=np.float32(controls.strength),
        grain=np.float32(np.sqrt(1 - controls.denoise)),
        spread=blur_spread(blur) * plan.model.linear_output,
        variables=inference_variables(measured.weights, frame.gains * measured.lift, measured.noise),
        plain_variables=plan.plain and solved_weights(plan.plain).variables,
    )


def _tile_side(sampling: Sampling, halo: int) -> int:
    if jax.default_backend() != "cpu":
        return _ACCELERATOR_TILE
    side = _BAYER_TILE if sampling == BAYER else _OTHER_SENSOR_TILE
    return side if 4 * halo < side else _WIDE_HALO_TILE
