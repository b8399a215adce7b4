"""The training step: one pmap, with the degradation inside it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from ml_collections import ConfigDict

from rawsr_jax import ops
from rawsr_jax.measure.patches import SIDE
from rawsr_jax.models import Upscaler
from rawsr_jax.models.base import blank_shot
from rawsr_jax.runtime import int8, processor
from rawsr_jax.runtime.hints import settle
from rawsr_jax.runtime.kernels import recorded_peaks, run_model
from rawsr_jax.training.examples import Example, make_example
from rawsr_jax.training.optimizers import build_optimizer, rate_share
from rawsr_jax.training.sources import Scene

AXIS = "devices"
_PROBE_WEIGHT = 0.01
_WEAVE_WEIGHT = 1.5  # the one value tried. It takes a third off the weave, and leaves validation PSNR as it was
_PLAIN = 0.02  # RMS error in sRGB at which a grid counts about once: between a sky's and foliage's


class State(NamedTuple):
    """All that a run needs to go on."""

    step: Array
    params: Any
    average: Any
    constants: Any
    optimizer: Any

    def variables(self) -> dict[str, Any]:
        """The Flax variables to export."""
        return {"params": self.average, **self.constants}


class Batch(NamedTuple):
    """One host's share of a step. Every array leads with (local devices, examples a device)."""

    scenes: Scene
    index: Any  # in the whole batch; from `batch_size` on they are padding, and have no weight


class Report(NamedTuple):
    """What a step measured, and what the hosts agree on."""

    loss: Array
    progress: Array
    stop: Array


class _Numbers(NamedTuple):
    """What a step is given of its config. As constants, each change of them would need another compilation."""

    key_data: Any
    steps: Any
    peak_rate: Any


def initial_state(model: Upscaler, config: ConfigDict, variables: Any = None) -> State:
    """The state at step 0, with random variables unless they are given."""
    variables = dict(variables or model.init(jax.random.key(config.seed), blank_shot(config.crop, model.sampling)))
    params = variables.pop("params")
    return State(jnp.zeros((), jnp.int32), params, params, variables, build_optimizer(config).init(params))


def build_step(model: Upscaler, config: ConfigDict) -> functools.partial[tuple[State, Report]]:
    """`step(state, batch, progress, stop)`. The last two give this host's clock and wish to stop, once a device."""
    optimizer = build_optimizer(config)

    def loss_of(params: Any, state: State, batch: Batch, step_key: Array) -> Array:
        keys = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(step_key, index)))(batch.index)
        examples = jax.vmap(lambda key, scene: make_example(key, scene, model, config))(keys[:, 0], batch.scenes)
        trust = jax.vmap(lambda key: jax.random.uniform(key, (1,), minval=0.2))(keys[:, 1])
        variables = {"params": params, **state.constants}
        errors, tint, probe_loss = _errors(model, variables, examples, config, trust)
        flat = errors.reshape(len(errors), -1)
        losses = jnp.abs(flat).mean(1) if config.loss == "l1" else jnp.sqrt((flat**2).mean(1) + 1e-5)
        if config.grid_penalty:
            grids = sum(grid_error(errors, n) for n in {2, max(model.sampling.period[0] // 2, 2)})
            losses += config.grid_penalty * (grids + weave_error(errors) + tint)
        return jnp.sum((losses + _PROBE_WEIGHT * probe_loss) * (batch.index < config.batch_size)) / config.batch_size

    def step(numbers: _Numbers, state: State, batch: Batch, progress: Array, stop: Array) -> tuple[State, Report]:
        key = jax.random.fold_in(jax.random.wrap_key_data(numbers.key_data), state.step)
        loss, gradients = jax.lax.psum(jax.value_and_grad(loss_of)(state.params, state, batch, key), AXIS)
        progress, stop = jax.lax.pmax(jnp.stack([jnp.maximum(progress, state.step / numbers.steps), stop]), AXIS)
        if config.clip:  # not a part of the optimiser, whose stored state it would then reshape
            gradients = optax.clip_by_global_norm(config.clip).update(gradients, optax.EmptyState())[0]
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        rate = numbers.peak_rate * rate_share(config.schedule, state.step, progress)
        params = jax.tree.map(lambda p, update: p + rate * update, state.params, updates)
        decay = jnp.minimum(config.average, state.step / (state.step + 9))  # short at first, to forget the start
        average = optax.incremental_update(params, state.average, 1 - decay)
        return State(state.step + 1, params, average, state.constants, optimizer_state), Report(loss, progress, stop)

    key_data = np.asarray(jax.random.key_data(jax.random.key(config.seed)))
    numbers = _Numbers(key_data, np.float32(config.steps), np.float32(config.learning_rate))
    mapped = jax.pmap(step, AXIS, in_axes=(None, None, 0, 0, 0), out_axes=None, donate_argnums=1)
    return functools.partial(mapped, numbers)


def build_validation(model: Upscaler, config: ConfigDict) -> Callable[..., tuple[Array, dict[str, Array]]]:
    """`validate(variables, scenes, seed)`: mean PSNR in sRGB, with the model's own estimate of the blur.

    It also gives each capture's `recorded_peaks`, over its `int8.headroom`.
    """

    @jax.jit
    def validate(variables: Any, scenes: Scene, seed: int) -> tuple[Array, dict[str, Array]]:
        def score(key_and_scene: tuple[Array, Scene]) -> tuple[Array, dict[str, Array]]:
            example = jax.tree.map(lambda x: x[None], make_example(*key_and_scene, model, config))
            with recorded_peaks() as peaks:
                errors = _errors(model, variables, example, config, 1.0, leak=0)[0]
            room = int8.headroom(example.shot.gains[0], example.shot.noise[0])
            return -10 * jnp.log10(jnp.mean(errors**2) + 1e-10), {path: peak / room for path, peak in peaks.items()}

        scores, peaks = jax.lax.map(score, (jax.random.split(jax.random.key(seed), len(scenes.pixels)), scenes))
        return scores.mean(), peaks

    return validate


def grid_error(errors: Array, period: int) -> Array:
    """(B,) size of the part of each error that repeats after `period` blocks of 4x4 pixels.

    The network's levels repeat after 2, and X-Trans after 3. The eye finds such a grid long before PSNR does, where the
    picture is plain. So a plain crop counts for more, and a busy one, whose errors repeat by chance, for less.
    """
    batch, side = len(errors), errors.shape[2] // period
    cells = errors[:, :, : side * period, : side * period].reshape(batch, 3, side, period, side, -1)
    plainness = _PLAIN / (jnp.sqrt((jax.lax.stop_gradient(errors) ** 2).mean((1, 2, 3, 4))) + _PLAIN / 10)
    return plainness * jnp.sqrt(cells.mean(2).mean(3).reshape(batch, 3, -1).var(2).mean(1) + 1e-9)


def weave_error(errors: Array) -> Array:
    """(B,) size of the finest part of each error, taken block by block.

    Where heavy noise was removed, a weave is left that is small beside the crop's other errors, and that sharpening
    brings out. A mean of the blocks' own sizes gives such plain places as much say as edges.
    """
    image = ops.depth_to_space(errors.reshape(-1, *errors.shape[2:]), 4, 4)
    fine = ops.space_to_depth(image - ops.binomial(image, axes=(1, 2), same=True), 4, 4)
    energy = (fine**2).mean(-1).reshape(len(errors), 3, -1).mean(1)
    return _WEAVE_WEIGHT * jnp.sqrt(energy + 1e-7).mean(1)


def _tint(output: Array, target: Array, border: int) -> Array:
    """(B,) error in each colour's mean light, in root units.

    Where noise hides the texture, the least error in sRGB lies under the true mean, which darkens and tints shadows.
    """
    inner = slice(border // 4, -border // 4 or None)
    ours, truth = (
        ops.linear_to_root(
            jnp.stack([plane[:, inner, inner].mean((1, 2, 3)) for plane in ops.rgb_to_planes(image)], -1)
        )
        for image in (output, target)
    )
    return jnp.sqrt(((ours - truth) ** 2).mean(-1) + 1e-5)


def _errors(
    model: Upscaler, variables: Any, examples: Example, config: ConfigDict, trust: Array | float, leak: float = 0.25
) -> tuple[Array, Array, Array]:
    """(B, 3, h, w, 16) errors in sRGB, their (B,) `_tint`, and the (B,) negative log-likelihood of the blur estimate.

    The model is told a blur between the true one and its estimate, by `trust`: an estimate from a whole photograph errs
    in the same ways as one from a crop, but by less.
    """
    shot, border, tint, probe_loss = examples.shot, config.border, jnp.zeros(()), jnp.zeros(())
    if model.estimates_blur and shot.blur is not None:
        patch = shot._replace(mosaic=shot.mosaic[:, :SIDE, :SIDE])  # its precision must be for the pipeline's patches
        estimate, precision = run_model(model, variables, patch, method="probe")
        blur = shot.blur[:, : estimate.shape[-1]]
        weights = np.where(np.arange(blur.shape[-1]) == 0, 1 / 3, 2 / 3 / (blur.shape[-1] - 1))  # width matters most
        probe_loss = (precision * ((estimate - blur) ** 2 * weights).sum(-1) - jnp.log(precision) + 5) / 2
        shot = shot._replace(blur=blur + trust * (jax.lax.stop_gradient(estimate) - blur))
    halved = processor.has_bfloat16() if jax.default_backend() == "cpu" else config.half_precision
    output = run_model(model, variables, shot, half_precision=halved and bool(leak))
    if model.linear_output:  # where the sensor is full, more is as good as white, so ringing learns to stay above it
        white = shot.gains[:, None, None]
        output = jnp.where(examples.target >= white, jnp.minimum(output, white), output)
        tint = _tint(output, examples.target, border)

    def as_scored(image: Array, matrix: Array, lift: Array) -> list[Array]:
        inner = slice(border // 4, -border // 4 or None)
        planes = settle([plane[inner, inner] * (1 / lift) for plane in ops.rgb_to_planes(image)])
        if not model.linear_output:
            return planes if leak else [jnp.clip(plane, 0, 1) for plane in planes]
        # Clipping leaks, so that what a DNG keeps beyond white and outside sRGB is learned too.
        planes = ops.mix_planes([p - (1 - leak) * jnp.maximum(p - 1, 0) for p in planes], matrix)
        return [ops.linear_to_srgb(leak * p + (1 - leak) * jnp.clip(p, 0, 1)) for p in planes]

    ours, truth = (jax.vmap(as_scored)(image, examples.matrix, examples.lift) for image in (output, examples.target))
    return jnp.stack([a - b for a, b in zip(ours, truth)], 1), tint, probe_loss
