"""What makes a run the same run, so that a folder is never resumed with other settings or data."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from rawsr_jax import ops
from rawsr_jax.errors import InputError
from rawsr_jax.io.files import file_digest
from rawsr_jax.models import build_model
from rawsr_jax.models.registry import model_settings
from rawsr_jax.models.weights import shipped_weights
from rawsr_jax.training.sources import Source

_NOT_THE_RECIPE = ("photos", "validation", "dataset", "data_dir", "start_from")
_REPORTING = ("log_every", "checkpoint_every", "validation_size")
_LIMITS = ("steps", "minutes")


def recipe(config: ConfigDict) -> dict[str, Any]:
    """The settings that shape the weights. They hold no path."""
    return {key: value for key, value in config.to_dict().items() if key not in _NOT_THE_RECIPE + _REPORTING}


def run_identity(config: ConfigDict, source: Source, stored: dict[str, Any] | None, workdir: Path) -> dict[str, Any]:
    """All that decides a run's course but its length, as JSON values. It must agree with any `stored` one."""
    identity = {key: value for key, value in recipe(config).items() if key not in _LIMITS}
    conditions = json.dumps([dataclasses.asdict(condition) for condition in ops.CONDITIONS[config.conditions]])
    identity |= {"data": source.digest, "holds_out": source.holds_out, **_origin(config.start_from, stored)}
    identity["values of the conditions"] = hashlib.sha256(conditions.encode()).hexdigest()
    identity = _comparable(identity)
    # Only what both have counts, so that a setting added in a later release does not lock a run out.
    before = _comparable(stored or identity)
    changed = [f"{k} was {v!r}" for k, v in before.items() if k != "shipped" and identity.get(k, v) != v]
    if changed:
        raise InputError(f"{workdir} holds another run ({'; '.join(changed)}): name a new --workdir")
    return identity


def example_seed(identity: dict[str, Any]) -> int:
    """The seed of a run's examples. One that starts from another's weights must not see that one's examples again."""
    return identity["seed"] ^ int(identity["start_from"][:7] or "0", 16)


def _origin(name: str, stored: dict[str, Any] | None) -> dict[str, str]:
    """The digest of the starting weights, and their name if they are shipped ones, which a release may replace."""
    shipped = name if name in shipped_weights() else ""
    if shipped and stored and stored.get("start_from") and stored.get("shipped", shipped) == shipped:
        return {"start_from": stored["start_from"], "shipped": shipped}
    return {"start_from": name and file_digest(shipped_weights().get(name, Path(name))), "shipped": shipped}


def _comparable(identity: dict[str, Any]) -> dict[str, Any]:
    settings = model_settings(build_model(identity["model"], identity["settings"]))
    return json.loads(json.dumps({**identity, "settings": settings}))
