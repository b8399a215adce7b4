"""Orbax checkpoints that open on any number of devices, and refuse a run that has changed."""

import json
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from rawsr_jax.errors import InputError
from rawsr_jax.training.step import State

FORMAT_VERSION = 1


class Checkpoints:
    """The last two states of a run. `identity` holds all that decides the run's course, as JSON values."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self._folder, self._identity = folder, json.loads(json.dumps(identity))
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

    def save(self, state: State, seconds: float) -> None:
        """Store a state that is on the host, with the training time behind it. Every host calls this."""
        run = {"format_version": FORMAT_VERSION, "identity": self._identity, "seconds": seconds}
        args = ocp.args.Composite(state=ocp.args.StandardSave(_plain(state)), run=ocp.args.JsonSave(run))
        self._manager.save(int(state.step), args=args)

    def restore(self, start: State) -> tuple[State, float]:
        """The latest state and its training time, or `start` and zero."""
        step = self._manager.latest_step()
        if step is None:
            return start, 0.0
        try:
            run = self._manager.restore(step, args=ocp.args.Composite(run=ocp.args.JsonRestore())).run
            self._check(run)
            args = ocp.args.Composite(state=ocp.args.StandardRestore(_plain(start)))
            stored = dict(self._manager.restore(step, args=args).state)
        except InputError:
            raise
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{self._folder / str(step)} is damaged; remove it to go on from the one before"
            ) from error
        stored["optimizer"] = jax.tree.unflatten(jax.tree.structure(start.optimizer), stored["optimizer"])
        return State(**stored), run["seconds"]

    def close(self) -> None:
        """Release Orbax's threads."""
        self._manager.close()

    def _check(self, run: dict[str, Any]) -> None:
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self._folder} has checkpoint format {run['format_version']}: upgrade rawsr-jax")
        # Only stored keys count, so that a setting added in a later release does not lock a run out.
        changed = [f"{k} was {v!r}" for k, v in run["identity"].items() if self._identity.get(k) != v]
        if changed:
            raise InputError(f"{self._folder.parent} holds another run ({'; '.join(changed)}): name a new --workdir")


def _plain(state: State) -> dict[str, Any]:
    """The optimiser's state is stored as its leaves, which do not depend on Optax's class names."""
    return {**state._asdict(), "optimizer": jax.tree.leaves(state.optimizer)}
