"""Orbax checkpoints that open on any number of devices."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
import tensorstore

from rawsr_jax.errors import InputError
from rawsr_jax.training.step import State

FORMAT_VERSION = 1


class Checkpoints:
    """The last two states of a run, each with a record of JSON values."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._saving = folder, False
        self._manager = self._open()

    def save(self, state: State, record: dict[str, Any]) -> None:
        """Store a state that is on the host. Every host calls this."""
        if not self._saving:  # Orbax clears away unfinished checkpoints in a thread, for which only a save waits
            self.close()
            self._saving = True
            self._manager = self._open()
        run = {"format_version": FORMAT_VERSION, **record}
        args = ocp.args.Composite(state=ocp.args.StandardSave(_plain(state)), run=ocp.args.JsonSave(run))
        self._manager.save(int(state.step), args=args)

    def record(self) -> dict[str, Any] | None:
        """The latest record, if there is a checkpoint."""
        if self._manager.latest_step() is None:
            return None
        run = self._restore("run", ocp.args.JsonRestore())
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self._folder} has checkpoint format {run['format_version']}: upgrade rawsr-jax")
        return run

    def state(self, like: State) -> State:
        """The latest state."""
        stored = dict(self._restore("state", ocp.args.StandardRestore(_plain(like))))
        stored["optimizer"] = jax.tree.unflatten(jax.tree.structure(like.optimizer), stored["optimizer"])
        return State(**stored)

    def close(self) -> None:
        """Release Orbax's threads."""
        self._manager.close()

    def _open(self) -> ocp.CheckpointManager:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=self._saving
        )
        return ocp.CheckpointManager(self._folder.absolute(), options=options)

    def _restore(self, item: str, args: Any) -> Any:
        step = self._manager.latest_step()
        try:
            if item == "state":
                _read_through(self._folder / str(step) / item)
            return self._manager.restore(step, args=ocp.args.Composite(**{item: args}))[item]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{self._folder / str(step)} is damaged; remove it to go on from the one before"
            ) from error


def _read_through(folder: Path) -> None:
    """Meet any damage here. Orbax reads all arrays at once, and after one fails the rest print tracebacks."""
    store = tensorstore.KvStore.open(
        {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder.absolute()}/"}}
    ).result()
    for key in store.list().result():
        store.read(key).result()


def _plain(state: State) -> dict[str, Any]:
    """The optimiser's state is stored as its leaves, which do not depend on Optax's class names."""
    return {**state._asdict(), "optimizer": jax.tree.leaves(state.optimizer)}
