"""Running a model's plain maths with the kernels and hints that suit the processor."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from rawsr_jax.models import Upscaler
from rawsr_jax.models.fast import Gate, GatedBlock
from rawsr_jax.runtime.hints import settle
from rawsr_jax.runtime.winograd import convolve_3x3

_WIDE = 32  # output channels. A narrower layer would gain less than it costs to compile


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
    if _is_plain_convolution(layer):
        x, kernel = arguments[0], layer.get_variable("params", "kernel")
        if layer.kernel_size == (1, 1):  # as a matrix product, whose gradient XLA takes faster
            return x @ kernel[0, 0]
        if layer.kernel_size == (3, 3) and layer.features >= _WIDE:
            return convolve_3x3(x, kernel, int(layer.padding == "SAME"))
    result = call(*arguments, **options)
    return settle([result])[0] if isinstance(layer, Gate | GatedBlock) or layer.name == "out" else result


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
