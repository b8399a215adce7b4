"""The command line's process: its messages, progress bar, exit status and compilation cache."""

import collections
import contextlib
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs
import typer
from rich.console import Console
from rich.progress import Progress, TimeRemainingColumn

from rawsr_jax.errors import InputError, UsageError
from rawsr_jax.runtime import cache
from rawsr_jax.runtime.allocator import tune_for_tiles

if TYPE_CHECKING:
    from rawsr_jax.app.batch import Operation, Outcome
    from rawsr_jax.app.naming import Job

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def set_up_process() -> None:
    """Call before JAX is imported. The user's own settings in the environment win."""
    own = platformdirs.user_cache_path("rawsr-jax")
    folder, show = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(own))), warnings.showwarning
    cache.prune(own, "*")

    def on_warning(message: Warning | str, *details: Any) -> None:
        if "persistent compilation cache" in str(message):
            cache.drop_unreadable(folder, str(message))
        else:
            show(message, *details)

    warnings.showwarning = on_warning  # type: ignore[assignment]
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and take time from XLA's
    tune_for_tiles()
    gc.set_threshold(200_000)  # importing and tracing make many objects, and little garbage
    warnings.filterwarnings("always", message=".*persistent compilation cache")
    logging.getLogger("tifffile").disabled = True
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # LibRaw prints its own line about a damaged file. Python keeps standard error; C libraries lose it.
    sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def start_up_is_over() -> None:
    """Collect garbage again, which a long run must not pile up. What was imported stays out of that."""
    if not gc.get_freeze_count():
        gc.freeze()
    gc.set_threshold(2_000)


def say(line: str) -> None:
    """One line on standard error."""
    _console.print(printable(line))


def printable(text: str) -> str:
    """Control characters in a file's name are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn an error into one line and an exit status."""
    try:
        yield
    except (InputError, OSError) as error:
        say(f"error: {error}")
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from here.")
        raise typer.Exit(130) from None


def run_jobs(jobs: Sequence[Job], operation: Operation, overwrite: bool, quiet: bool) -> None:
    """Run a batch with a bar, a line for each file and a summary."""
    from rawsr_jax.app.batch import run_batch

    def report(outcome: Outcome) -> None:
        start_up_is_over()
        if outcome.status == "failed" or (not quiet and outcome.status != "not started"):
            say(outcome.line())

    columns = (*Progress.get_default_columns()[1:3], TimeRemainingColumn())
    with Progress(*columns, console=_console, transient=True, disable=quiet or not _console.is_terminal) as bar:
        task = bar.add_task("", total=len(jobs))
        outcomes = run_batch(
            jobs, operation, overwrite=overwrite, report=report, progress=lambda n: bar.update(task, completed=n)
        )
    counts = collections.Counter(outcome.status for outcome in outcomes)
    if len(jobs) > 1 and (counts["failed"] or not quiet):
        stopped = f", {counts['not started']} not started because the disk is full" if counts["not started"] else ""
        say(f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed{stopped}")
    if counts["failed"]:
        raise typer.Exit(1)
