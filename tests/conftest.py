import functools
import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Many tests compile the same programs, in this process and in the commands that they start.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(tempfile.gettempdir()) / "rawsr-jax-tests"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["JAX_PLATFORMS"] = "cpu"
settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture
def rawsr(tmp_path):
    """Run the installed command in the test's folder."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("rawsr"), *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def in_float32(monkeypatch):
    """For exact comparisons. In 8 bits, the last bit of a float can tip a rounding."""
    monkeypatch.setattr("rawsr_jax.runtime.processor.has_int8", lambda: False)


@pytest.fixture
def in_int8(monkeypatch):
    """As on a processor with 8-bit dot products. Others give the same sums, more slowly."""
    monkeypatch.setattr("rawsr_jax.runtime.processor.has_int8", lambda: True)


@pytest.fixture(scope="module")
def quickly_compiled():
    """For small programs that run a few times: without LLVM's optimiser they compile in about half the time.

    They round differently, so neither they nor their cached results may reach another module's tests.
    """
    import jax  # it reads the environment that is set above

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()
    cached = type(functools.cache(print))
    for found in gc.get_objects():
        if type(found) is cached and str(found.__module__).startswith("rawsr_jax"):
            found.cache_clear()
