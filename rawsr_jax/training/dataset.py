"""The format of a built data set, and reading one. `tfds_builder` writes them."""

import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from rawsr_jax import ops
from rawsr_jax.errors import InputError, MissingDataset
from rawsr_jax.training.sources import CACHE_BYTES, Scene, Source
from rawsr_jax.training.triples import Triple

FORMAT_VERSION = 1
NAME = "raw_sr"
CONFIGS = ("blind", "non_blind")
MANIFEST = "manifest.json"
BUILD_COMMAND = "python -m tfds_builder --source FOLDER"
_LOOK_SHAPES = ((ops.KNOTS,), (ops.KNOTS,), (3, 26), (ops.NODES, ops.NODES, 3, 5))


def features() -> tfds.features.FeaturesDict:
    """One set for both splits, as TFDS requires. An array that an example does not have is one black pixel."""

    def array(dtype: type, *channels: int) -> tfds.features.Tensor:
        return tfds.features.Tensor(shape=(None, None, *channels), dtype=dtype, encoding="bytes")

    return tfds.features.FeaturesDict({
        "name": tfds.features.Text(),
        "matrix": tfds.features.Tensor(shape=(3, 3), dtype=np.float32),
        "gains": tfds.features.Tensor(shape=(3,), dtype=np.float32),
        "linear": array(np.uint16, 3),
        "mosaic": array(np.float32),
        "reference": array(np.uint8, 3),
        "target": array(np.uint16, 3),
        "look": array(np.float32),
    })  # fmt: skip


def to_record(name: str, camera: ops.Camera, look: ops.Look | None, **arrays: np.ndarray | None) -> dict[str, Any]:
    """An example for `features`."""
    arrays["look"] = look and np.concatenate([np.ravel(part) for part in look])[None]
    record = {
        "name": name,
        "matrix": np.asarray(camera.matrix, np.float32),
        "gains": np.asarray(camera.gains, np.float32),
    }
    for key, feature in features().items():
        if key not in record:
            value = arrays.get(key)
            record[key] = (
                np.zeros([n or 1 for n in feature.shape], feature.np_dtype) if value is None else np.asarray(value)
            )
    return record


def find_build(name: str, data_dir: str = "") -> Path:
    """A build's folder: `name` itself, or the latest build of that config in `data_dir`."""
    if (Path(name) / MANIFEST).is_file():
        return Path(name)
    if name not in CONFIGS:
        raise InputError(f"{name} is not a built data set: name {' or '.join(CONFIGS)}, or a folder with a {MANIFEST}")
    return latest_build(name, data_dir)


def latest_build(name: str, data_dir: str | None) -> Path:
    """The folder of that config's build that was asked for last."""
    root = Path(data_dir or tfds.core.constants.get_default_data_dir()).expanduser()
    builds = [
        path for path in (root / NAME).glob(f"{name}_*/*/{MANIFEST}") if not path.parent.name.startswith("incomplete")
    ]
    if not builds:
        raise MissingDataset(f"there is no {name} data set in {root}; build it with `{BUILD_COMMAND} --config {name}`")
    return max(builds, key=lambda path: path.stat().st_mtime_ns).parent


def read_manifest(folder: Path) -> dict[str, Any]:
    """What a build holds, how it was made, and what was skipped."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"]
    except ValueError, KeyError, TypeError:
        raise InputError(f"{folder / MANIFEST} is damaged; build the data set again") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has data set format {version}: upgrade rawsr-jax to open it")
    return manifest


def dataset_source(name: str, data_dir: str, size: int) -> Source:
    """A build's training split."""
    folder = find_build(name, data_dir)
    manifest, records = read_manifest(folder), _records(folder, "train")
    if manifest["options"]["tile"] < size:
        raise InputError(f"config.crop needs tiles of {size}, and this data set's are {manifest['options']['tile']}")

    @functools.lru_cache(CACHE_BYTES // (12 * manifest["options"]["tile"] ** 2))
    def read(index: int) -> Scene:
        record = records[index]
        look = _look(record)
        return Scene(record["linear"], _camera(record), look and record["target"], look)

    description = f"{len(records)} tiles of the data set {folder.resolve().parent.name}"
    digest = hashlib.sha256(json.dumps(manifest["photographs"], sort_keys=True).encode() + manifest["digest"].encode())
    return Source(description, digest.hexdigest(), len(records), read, manifest["config"])


def read_triples(folder: Path) -> Iterator[Triple]:
    """A build's test split."""
    read_manifest(folder)
    records = _records(folder, "test")
    for record in (records[index] for index in range(len(records))):
        name = record["name"].decode()
        yield Triple(name, record["mosaic"], record["reference"], record["target"], _camera(record), _look(record))


def _records(folder: Path, split: str) -> Any:
    builder = tfds.builder_from_directory(folder)
    if split not in builder.info.splits:
        raise InputError(f"the data set in {folder} has no {split} split")
    return builder.as_data_source(split)


def _camera(record: Mapping[str, Any]) -> ops.Camera:
    return ops.Camera(record["matrix"], record["gains"])


def _look(record: Mapping[str, Any]) -> ops.Look | None:
    if record["look"].size == 1:
        return None
    parts = np.split(record["look"][0], np.cumsum([np.prod(shape) for shape in _LOOK_SHAPES])[:-1])
    return ops.Look(*(part.reshape(shape) for part, shape in zip(parts, _LOOK_SHAPES)))
