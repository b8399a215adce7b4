import json
import os
import platform
import subprocess
import sys

import jax
import pytest

from rawsr_jax.runtime import allocator

PROGRAM = """
import json, os, sys
from rawsr_jax.runtime import allocator

print("started", flush=True)
allocator._offers_huge_pages = lambda: {offered}
{before}
allocator.restart_with_huge_pages()
print(json.dumps([os.environ.get("GLIBC_TUNABLES"), sys.argv[1:], sys.flags.optimize, sys.stdin.read()]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc has the setting")
@pytest.mark.parametrize(
    "offered, before, starts, setting",
    [
        (True, "", 2, "glibc.malloc.hugetlb=1"),
        (False, "", 1, None),
        (True, "os.environ['GLIBC_TUNABLES'] = 'glibc.malloc.check=0'", 1, "glibc.malloc.check=0"),
        (True, "os.environ.pop('GLIBC_TUNABLES', None)", 2, None),
    ],
    ids=["offered", "not offered", "the user's own", "emptied by the loader"],
)
def test_the_command_restarts_once_at_most_and_loses_nothing(offered, before, starts, setting):
    arguments, environment = ["a b.dng", "", "-X", "é"], {k: v for k, v in os.environ.items() if k != "GLIBC_TUNABLES"}
    command = [sys.executable, "-O", "-c", PROGRAM.format(offered=offered, before=before), *arguments]
    done = subprocess.run(command, input="typed", capture_output=True, text=True, env=environment, timeout=60)
    *lines, last = done.stdout.splitlines()
    assert lines == ["started"] * starts and json.loads(last) == [setting, arguments, 1, "typed"]


@pytest.mark.parametrize(
    "library, kernel, tunables, largest",
    [
        (("glibc", "2.36"), "always [madvise] never", "glibc.malloc.hugetlb=1", 2**24),
        (("glibc", "2.36"), "always [madvise] never", "", 2**27),
        (("glibc", "2.36"), "always madvise [never]", "glibc.malloc.hugetlb=1", 2**27),
        (("glibc", "2.36"), None, "glibc.malloc.hugetlb=1", 2**27),
        (("glibc", "2.9"), "always [madvise] never", "glibc.malloc.hugetlb=1", 2**27),
        (("", ""), "always [madvise] never", "glibc.malloc.hugetlb=1", 2**27),
    ],
)
def test_scratch_memory_is_mapped_anew_only_in_huge_pages(monkeypatch, tmp_path, library, kernel, tunables, largest):
    if kernel:
        (tmp_path / "enabled").write_text(kernel)
    told = []
    monkeypatch.setattr(allocator, "_KERNEL_SETTING", tmp_path / "enabled")
    monkeypatch.setattr(allocator, "_keep_freed_memory", lambda size, one_heap: told.append(size))
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: library)
    monkeypatch.setenv("GLIBC_TUNABLES", tunables)
    allocator.tune_for_tiles()
    assert told == [largest]


HEAPS = """
import ctypes, threading
from rawsr_jax.runtime import allocator

allocator.tune_for_{job}()
together = threading.Barrier(4)
threads = [threading.Thread(target=lambda: (bytes(5000), together.wait())) for _ in range(4)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has the setting")
@pytest.mark.parametrize(
    "job, cores, package, shared",
    [
        ("tiles", 2, "other", True),
        ("tiles", 16, "other", False),
        ("training", 16, "other", True),
        ("training", 16, "jax_plugins", False),
        ("training", 16, "libtpu", False),
    ],
)
def test_threads_share_one_heap_only_where_that_pays(tmp_path, job, cores, package, shared):
    if job == "training" and shared and jax.default_backend() != "cpu":
        pytest.skip("an accelerator is installed")
    (tmp_path / package).mkdir()
    command = [sys.executable, "-X", f"cpu_count={cores}", "-c", HEAPS.format(job=job)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True, timeout=60)
    assert done.stderr.count("Arena ") == (1 if shared else 5)
