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
from rawsr_jax.runtime.allocator import release_freed_memory

# The first lets a NaN through `max` as a number, so a program must check for NaN before it clips.
_OPTIONS: dict[str, Any] = {
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # a quarter less scratch memory for a tile
}


class StoredJit:
    """`jax.jit` of `function(static, *arrays)`. `static` must say in its `repr` all that shapes the program.

    It runs on the device that holds the arrays. `options` are the compiler's.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.function, self.options, self.programs = function, _OPTIONS | options, functools.cache(self._program)
        self._locks: dict[Any, threading.Lock] = {}  # so that two threads do not both compile one program

    def __call__(self, static: Any, *arrays: Any) -> Any:
        return self.compiled(static, *arrays)(*jax.tree.leaves(arrays))

    def compiled(self, static: Any, *arrays: Any) -> Any:
        """The program for such arrays, which is kept. A `jax.ShapeDtypeStruct` may stand for one."""
        leaves, tree = jax.tree.flatten(arrays)
        kinds = tuple((x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in leaves)
        device = next((x.sharding for x in leaves if isinstance(x, jax.Array)), None)
        with self._locks.setdefault((static, tree, kinds), threading.Lock()):
            return self.programs(static, tree, kinds, device)

    def _program(self, static: Any, tree: Any, kinds: tuple[tuple[Any, Any], ...], device: Any) -> Any:
        def flat(*leaves: jax.Array) -> Any:
            return self.function(static, *jax.tree.unflatten(tree, leaves))

        shapes, placed = ([jax.ShapeDtypeStruct(*kind, sharding=place) for kind in kinds] for place in (None, device))
        folder, model = jax.config.values["jax_compilation_cache_dir"], getattr(static, "model", static)
        function, new = jax.jit(flat), True
        # A user's own model may change without our noticing.
        if folder and type(model).__module__.partition(".")[0] in ("rawsr_jax", "builtins"):
            versions = (_source_digest(), jax.__version__, flax.__version__, jax.default_backend())
            key = hashlib.sha256(repr((versions, self.function.__name__, static, tree, shapes)).encode()).hexdigest()
            path = Path(folder) / f"trace-{key}"
            trace = cache.read_entry(path)
            new = trace is None
            if trace is None:
                trace = bytes(jax.export.export(function)(*shapes).serialize())
                cache.write_entry(path, trace)
                cache.prune(path.parent, "trace-*")
            # Even a new trace is read back from its bytes, or the next run would look for another compilation.
            function = jax.jit(jax.export.deserialize(bytearray(trace)).call)
        program = function.lower(*placed).compile(self.options)
        if new:
            release_freed_memory()
        return program


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
