"""A batch that the page has started, and the command line that does the same."""

import dataclasses
import os
import shlex
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rawsr_jax.app.batch import Outcome, run_batch
from rawsr_jax.app.naming import Job
from rawsr_jax.app.options import Options
from rawsr_jax.app.upscaling import Upscaling


@dataclass(frozen=True)
class Order:
    """The arguments of one `rawsr upscale`."""

    source: Path
    output: Path | None
    format: str
    overwrite: bool
    options: Options

    def command(self) -> str:
        """For a POSIX shell, in any folder."""
        words = ["rawsr", "upscale", os.path.abspath(self.source)]
        words += ["-o", os.path.abspath(self.output)] if self.output else []
        words += ["--format", self.format] * (self.format != "tiff")
        for field in dataclasses.fields(Options):
            if (value := getattr(self.options, field.name)) != field.default:
                value = os.path.abspath(value) if field.name == "model" and os.path.isfile(value) else value
                words += [f"--{field.name.replace('_', '-')}"] + [
                    f"{value:.15g}" if type(value) is float else str(value)
                ] * (value is not True)
        return shlex.join(words + ["--overwrite"] * self.overwrite)


class Export:
    """Runs an order in the background."""

    def __init__(self, order: Order) -> None:
        upscaling = Upscaling(order.options)
        jobs = upscaling.plan([order.source], order.output, order.format)
        self._total, self._done, self._outcomes = len(jobs), 0.0, list[Outcome]()
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self._run, args=(jobs, upscaling, order.overwrite))
        self.thread.start()

    def status(self) -> dict[str, Any]:
        """For the page."""
        running = self.thread.is_alive()  # first, so that an ended export has all its lines
        lines = [{"status": outcome.status, "text": outcome.line()} for outcome in self._outcomes]
        return {"running": running, "stopped": self.stop.is_set(), "share": self._done / self._total, "lines": lines}

    def _run(self, jobs: list[Job], upscaling: Upscaling, overwrite: bool) -> None:
        def progress(files: float) -> None:
            self._done = max(self._done, files)

        def report(outcome: Outcome) -> None:
            self._outcomes.append(outcome)
            progress(len(self._outcomes))

        run_batch(jobs, upscaling, overwrite=overwrite, report=report, progress=progress, stop=self.stop)
