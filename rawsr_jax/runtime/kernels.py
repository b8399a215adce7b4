"""Running a model's plain maths with the kernels and hints that suit the processor."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from rawsr_jax.models import Upscaler, Weights
from rawsr_jax.models.fast import ColorPlanes, Fast, Gate, GatedBlock
from rawsr_jax.runtime import int8, processor, winograd
from rawsr_jax.runtime.gradients import with_rounded_gradient
from rawsr_jax.runtime.hints import settle

_WIDE = 32  # output channels. A narrower layer would gain less than it costs to compile
_DEEP = 8  # input channels, under which Winograd's form moves more than it saves
_ROUNDED = ("CoarseLevel", "late_", "up")


def inference_variables(weights: Weights, gains: np.ndarray, noise: np.ndarray) -> Any:
    """The variables for `run_model`, with kernels in the form that is quickest here: 8 bits, or Winograd's.

    They suit shots with about these (C,) gains and (2,) noise.
    """
    if jax.default_backend() != "cpu":
        return weights.variables
    forms: dict[tuple[str, ...], Any] = {}
    ranges, room = weights.ranges if processor.has_int8() else {}, int8.headroom(gains, noise)
    for (*layer, name), kernel in traverse_util.flatten_dict(weights.variables.get("params", {})).items():
        if name == "kernel" and (path := "/".join(layer)) in ranges:
            forms["int8", *layer] = int8.quantized(kernel, room * ranges[path])
        elif name == "kernel" and _suits_winograd(kernel):
            forms["winograd", *layer] = {"rows": winograd.prepared(np.asarray(kernel))}
    return {**weights.variables, **traverse_util.unflatten_dict(forms)}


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


def run_model(
    model: Upscaler, variables: Any, *arguments: Any, method: str | None = None, half_precision: bool = False
) -> Any:
    """`model.apply`, to within rounding. An accelerator's own library chooses its algorithms.

    `half_precision` multiplies in bfloat16 where that is quicker: on a CPU for the kernels' gradients, and on an
    accelerator in the wide convolutions that have no bias.
    """
    kernels: contextlib.AbstractContextManager[Any]
    if jax.default_backend() == "cpu":
        kernels = nn.intercept_methods(functools.partial(_on_the_cpu, half_precision))
    else:
        kernels = nn.intercept_methods(_in_bfloat16) if half_precision else contextlib.nullcontext()
    with kernels:
        return model.apply(variables, *arguments, method=method)


def _in_bfloat16(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
    layer = context.module
    plain = context.method_name == "__call__" and type(layer) is nn.Conv and not (layer.use_bias or layer.dtype)
    if not plain or layer.features < _WIDE:
        return call(*arguments, **options)
    return layer.clone(dtype=jnp.bfloat16, name=None).apply(layer.variables, *arguments).astype(jnp.float32)


def _on_the_cpu(half_precision: bool, call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
    layer = context.module
    if context.method_name != "__call__":
        return call(*arguments, **options)
    if layer.has_variable("int8", "kernel") and (layer.padding == "VALID" or layer.kernel_size == (1, 1)):
        return int8.convolve(arguments[0], (layer.strides,) * 2, **layer.variables["int8"])
    if _is_plain_convolution(layer) and arguments and arguments[0].ndim == 4 and arguments[0].dtype == jnp.float32:
        convolve, parameters = functools.partial(_convolve, padding=layer.padding), layer.variables["params"]
        if half_precision:
            convolve = functools.partial(with_rounded_gradient, convolve)
        if rows := layer.get_variable("winograd", "rows"):
            result = winograd.convolve_prepared(arguments[0], rows, int(layer.padding == "SAME"))
        else:
            result = convolve(arguments[0], parameters["kernel"])
        return result + parameters["bias"] if layer.use_bias else result
    result = call(*arguments, **options)
    # A gate is fused with the rounding that follows it.
    stored = isinstance(layer, GatedBlock) or (isinstance(layer, Gate) and not layer.variables.get("int8"))
    return settle([result])[0] if stored else settle(result) if isinstance(layer, ColorPlanes) else result


def _convolve(x: Array, kernel: Array, padding: str) -> Array:
    if len(kernel) == 1:  # as a matrix product, whose gradient XLA takes faster
        return x @ kernel[0, 0]
    if _suits_winograd(kernel):
        return winograd.convolve_3x3(x, kernel, int(padding == "SAME"))
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _suits_winograd(kernel: Array) -> bool:
    return kernel.ndim == 4 and kernel.shape[:2] == (3, 3) and kernel.shape[2] >= _DEEP and kernel.shape[3] >= _WIDE


def _is_plain_convolution(layer: nn.Module) -> bool:
    """A 1x1 or 3x3 convolution in float32, with no stride or other option."""
    if type(layer) is not nn.Conv or not layer.has_variable("params", "kernel"):
        return False
    if layer.kernel_size not in ((1, 1), (3, 3)) or layer.padding not in ("SAME", "VALID"):
        return False
    plain = nn.Conv(layer.features, layer.kernel_size, 1, layer.padding, use_bias=layer.use_bias, parent=None)
    same = layer.clone(kernel_init=plain.kernel_init, bias_init=plain.bias_init, dtype=None, name=None) == plain
    return same and layer.dtype in (None, "float32")
