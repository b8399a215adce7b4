import json
import os
import subprocess
import sys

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
        (("glibc", "2.36"), "always [madvise] never", "glibc.malloc.hugetlb=1", 2**25),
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
    monkeypatch.setattr(allocator, "keep_freed_memory", told.append)
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: library)
    monkeypatch.setenv("GLIBC_TUNABLES", tunables)
    allocator.tune_for_tiles()
    assert told == [largest]
