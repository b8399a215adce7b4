"""Choosing a run's source, and feeding each host its share of every batch."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from rawsr_jax.errors import InputError
from rawsr_jax.training.examples import scene_size
from rawsr_jax.training.sources import Scene, Source, photo_source, procedural_source
from rawsr_jax.training.step import Batch
from rawsr_jax.training.subjects import generated_subject

_AHEAD = 4  # batches
_SUBJECTS = 256  # in a pool that moves on


def open_sources(config: ConfigDict, report: Callable[[str], None]) -> tuple[Source, Source]:
    """The sources for training and for validation."""
    source = _training_source(config, report)
    if not config.validation:
        return source, source
    folder, photos = Path(config.validation).expanduser(), Path(config.photos).expanduser()
    if config.photos and (
        folder.resolve().is_relative_to(photos.resolve()) or photos.resolve().is_relative_to(folder.resolve())
    ):
        raise InputError("config.validation and config.photos must be apart: neither folder may hold the other")
    size = scene_size(config.crop, config.conditions or source.conditions)
    validation = photo_source(folder, size, report)
    return dataclasses.replace(source, holds_out=False), dataclasses.replace(validation, holds_out=False)


def _training_source(config: ConfigDict, report: Callable[[str], None]) -> Source:
    """Photographs, else a data set, else procedural scenes."""
    if config.dataset and not config.photos:
        from rawsr_jax.training.dataset import dataset_source  # TFDS is slow to import

        return dataset_source(config.dataset, config.data_dir, scene_size(config.crop, config.conditions or "blind"))
    size = scene_size(config.crop, config.conditions or "real")
    return photo_source(Path(config.photos).expanduser(), size, report) if config.photos else procedural_source(size)


def padded_batch_size(config: ConfigDict) -> int:
    """The batch size, rounded up to divide among all devices."""
    return -(-config.batch_size // jax.device_count()) * jax.device_count()


def batches(source: Source, config: ConfigDict, first_step: int) -> Iterator[Batch]:
    """This host's batches. An example depends on the seed, the step and its index, never on the devices."""
    share = np.arange(padded_batch_size(config)).reshape(jax.process_count(), jax.local_device_count(), -1)
    indices, size = share[jax.process_index()], scene_size(config.crop, config.conditions)

    @functools.lru_cache(2 * _SUBJECTS)
    def subject(number: int) -> Scene:
        rng = np.random.default_rng([config.seed, number])
        return Scene(generated_subject(rng, size, lambda: source.example(rng, size, tries=2).pixels))

    def scene(rng: np.random.Generator, step: int) -> Scene:
        if config.generated and rng.random() < config.generated:
            first = int(step * config.batch_size * config.generated / config.generated_uses)
            return Source("", "", _SUBJECTS, lambda n: subject(first + n), holds_out=False).example(rng, size)
        return source.example(rng, size, tries=2 if config.vary_scenes else 1)

    def load(step: int) -> Batch:
        rngs = (np.random.default_rng([config.seed, step, index]) for index in indices.ravel().tolist())
        scenes = _stack([scene(rng, step) for rng in rngs])
        return Batch(jax.tree.map(lambda x: x.reshape(*indices.shape, *x.shape[1:]), scenes), indices)

    with ThreadPoolExecutor(_AHEAD) as pool:
        queue = collections.deque(pool.submit(load, first_step + i) for i in range(_AHEAD))
        for step in itertools.count(first_step + _AHEAD):
            yield queue.popleft().result()
            queue.append(pool.submit(load, step))


def validation_scenes(source: Source, config: ConfigDict, first: int = 0, *, held_out: bool = True) -> Scene:
    """Fixed crops, from the `first` on, of the scenes that training leaves out or of the others."""
    rngs = map(np.random.default_rng, range(first, first + config.validation_size))
    size = scene_size(config.crop, config.conditions)
    return _stack([source.example(rng, size, held_out=held_out, tries=2) for rng in rngs])


def _stack(scenes: Sequence[Scene]) -> Scene:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *scenes)
