"""Keeping traced programs beside JAX's compiled ones. JAX's cache saves compiling; this saves the tracing before it."""

import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax

from rawsr_jax.runtime import cache

# The first lets a NaN through `max` as a number, so a program must check for NaN before it clips.
_OPTIONS: dict[str, Any] = {
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # a quarter less scratch memory for a tile
}


class StoredJit:
    """`jax.jit` of `function(static, *arrays)`. `static` must say in its `repr` all that shapes the program.

    It runs on the device that holds the arrays.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.programs = function, functools.cache(self._program)
        self._lock = threading.Lock()  # so that two tiles do not both compile

    def __call__(self, static: Any, *arrays: Any) -> Any:
        leaves, tree = jax.tree.flatten(arrays)
        shapes = tuple(jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in leaves)
        device = next((x.sharding for x in leaves if isinstance(x, jax.Array)), None)
        with self._lock:
            program = self.programs(static, tree, shapes, device)
        return program(*leaves)

    def _program(self, static: Any, tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...], device: Any) -> Any:
        def flat(*leaves: jax.Array) -> Any:
            return self.function(static, *jax.tree.unflatten(tree, leaves))

        placed = [jax.ShapeDtypeStruct(shape.shape, shape.dtype, sharding=device) for shape in shapes]
        folder, model = jax.config.values["jax_compilation_cache_dir"], getattr(static, "model", static)
        # A user's own model may change without our noticing.
        if folder and type(model).__module__.partition(".")[0] in ("rawsr_jax", "builtins"):
            versions = (_source_digest(), jax.__version__, flax.__version__, jax.default_backend())
            key = hashlib.sha256(repr((versions, self.function.__name__, static, tree, shapes)).encode()).hexdigest()
            path = Path(folder) / f"trace-{key}"
            if (trace := cache.read_entry(path)) is None:
                trace = bytes(jax.export.export(jax.jit(flat))(*shapes).serialize())
                cache.write_entry(path, trace)
                cache.prune(path.parent, "trace-*")
            # Even a new trace is read back from its bytes, or the next run would look for another compilation.
            return jax.jit(jax.export.deserialize(bytearray(trace)).call).lower(*placed).compile(_OPTIONS)
        return jax.jit(flat).lower(*placed).compile(_OPTIONS)


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
