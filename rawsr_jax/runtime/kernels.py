"""Running a model's plain maths with the kernels and hints that suit the processor."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from rawsr_jax.models import Upscaler, Weights
from rawsr_jax.models.fast import ColorPlanes, Fast, Gate, GatedBlock
from rawsr_jax.runtime import int8
from rawsr_jax.runtime.hints import settle
from rawsr_jax.runtime.winograd import convolve_3x3

_WIDE = 32  # output channels. A narrower layer would gain less than it costs to compile
_ROUNDED = ("CoarseLevel", "late_", "up")


def inference_variables(weights: Weights) -> Any:
    """The variables for `run_model`, with 8-bit kernels if the weights have ranges and those are quicker here."""
    if not weights.ranges or jax.default_backend() != "cpu" or not int8.is_quick():
        return weights.variables
    kernels = traverse_util.flatten_dict(weights.variables["params"], sep="/")
    layers = {path: int8.quantized(kernels[f"{path}/kernel"], ranges) for path, ranges in weights.ranges.items()}
    return {**weights.variables, "int8": traverse_util.unflatten_dict(layers, sep="/")}


@contextlib.contextmanager
def recorded_peaks() -> Iterator[dict[str, Array]]:
    """While a model runs, note the (C,) largest inputs of each layer that may run in 8 bits, by its Flax path.

    Those are `fast`'s wide convolutions, but for its first and last blocks at the finest level and what lies outside
    them. Rounding there goes straight to the result: it adds a quarter to the noise in a sky.
    """
    peaks: dict[str, Array] = {}

    def record(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        layer, model = context.module, context.module
        while isinstance(model.parent, nn.Module):
            model = model.parent
        if context.method_name == "__call__" and type(layer) is nn.Conv and isinstance(model, Fast):
            inner = [f"GatedBlock_{model.outer + n}" for n in range(model.inner)]
            if (
                layer.features >= _WIDE
                and layer.name != "band"
                and (layer.path[0] in inner or layer.path[0].startswith(_ROUNDED))
            ):
                peaks["/".join(layer.path)] = jnp.abs(arguments[0]).max((0, 1, 2))
        return call(*arguments, **options)

    with nn.intercept_methods(record):
        yield peaks


def half_precision() -> contextlib.AbstractContextManager[None]:
    """While a model runs, multiply in bfloat16 in its wide convolutions that have no bias. The rest stays float32."""

    def halved(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        layer = context.module
        plain = context.method_name == "__call__" and type(layer) is nn.Conv and not (layer.use_bias or layer.dtype)
        if not plain or layer.features < _WIDE:
            return call(*arguments, **options)
        return layer.clone(dtype=jnp.bfloat16, name=None).apply(layer.variables, *arguments).astype(jnp.float32)

    return nn.intercept_methods(halved)


def run_model(model: Upscaler, variables: Any, *arguments: Any, method: str | None = None) -> Any:
    """`model.apply`, to within rounding. An accelerator's own library chooses its algorithms."""
    if jax.default_backend() != "cpu":
        return model.apply(variables, *arguments, method=method)
    with nn.intercept_methods(_on_the_cpu):
        return model.apply(variables, *arguments, method=method)


def _on_the_cpu(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
    layer = context.module
    if context.method_name != "__call__":
        return call(*arguments, **options)
    if layer.has_variable("int8", "kernel") and (layer.padding == "VALID" or layer.kernel_size == (1, 1)):
        return int8.convolve(arguments[0], (layer.strides,) * 2, **layer.variables["int8"])
    if _is_plain_convolution(layer):
        x, kernel = arguments[0], layer.get_variable("params", "kernel")
        if layer.kernel_size == (1, 1):  # as a matrix product, whose gradient XLA takes faster
            return x @ kernel[0, 0]
        if layer.kernel_size == (3, 3) and layer.features >= _WIDE:
            return convolve_3x3(x, kernel, int(layer.padding == "SAME"))
    result = call(*arguments, **options)
    # A gate is fused with the rounding that follows it.
    stored = isinstance(layer, GatedBlock) or (isinstance(layer, Gate) and not layer.variables.get("int8"))
    return settle([result])[0] if stored else settle(result) if isinstance(layer, ColorPlanes) else result


def _is_plain_convolution(layer: nn.Module) -> bool:
    """A convolution with no bias, stride or other option."""
    if (
        type(layer) is not nn.Conv
        or layer.padding not in ("SAME", "VALID")
        or not layer.has_variable("params", "kernel")
    ):
        return False
    plain = nn.Conv(layer.features, layer.kernel_size, 1, layer.padding, use_bias=False, parent=None)
    return layer.clone(kernel_init=plain.kernel_init, name=None) == plain
