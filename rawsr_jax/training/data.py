"""Choosing a run's source, and feeding each host its share of every batch."""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from rawsr_jax.training.examples import scene_size
from rawsr_jax.training.sources import Scene, Source, photo_source, procedural_source
from rawsr_jax.training.step import Batch

_AHEAD = 4  # batches


def open_source(config: ConfigDict, report: Callable[[str], None]) -> Source:
    """The source that a config names: photographs, else a data set, else procedural scenes."""
    if config.photos:
        return photo_source(Path(config.photos).expanduser(), scene_size(config), report)
    if config.dataset:
        from rawsr_jax.training.dataset import dataset_source  # TFDS is slow to import

        return dataset_source(config.dataset, config.data_dir, scene_size(config))
    return procedural_source(scene_size(config))


def padded_batch_size(config: ConfigDict) -> int:
    """The batch size, rounded up to divide among all devices."""
    return -(-config.batch_size // jax.device_count()) * jax.device_count()


def batches(source: Source, config: ConfigDict, first_step: int) -> Iterator[Batch]:
    """This host's batches. An example depends on the seed, the step and its index, never on the devices."""
    share = np.arange(padded_batch_size(config)).reshape(jax.process_count(), jax.local_device_count(), -1)
    indices, size, tries = share[jax.process_index()], scene_size(config), 2 if config.vary_scenes else 1

    def load(step: int) -> Batch:
        rngs = (np.random.default_rng([config.seed, step, index]) for index in indices.ravel().tolist())
        scenes = _stack([source.example(rng, size, tries=tries) for rng in rngs])
        return Batch(jax.tree.map(lambda x: x.reshape(*indices.shape, *x.shape[1:]), scenes), indices)

    with ThreadPoolExecutor(_AHEAD) as pool:
        queue = collections.deque(pool.submit(load, first_step + i) for i in range(_AHEAD))
        for step in itertools.count(first_step + _AHEAD):
            yield queue.popleft().result()
            queue.append(pool.submit(load, step))


def validation_scenes(source: Source, config: ConfigDict) -> Scene:
    """Fixed crops of the scenes that training leaves out."""
    rngs = map(np.random.default_rng, range(config.validation_size))
    return _stack([source.example(rng, scene_size(config), held_out=True, tries=2) for rng in rngs])


def _stack(scenes: Sequence[Scene]) -> Scene:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *scenes)
