"""Photographs to examples, in shards that fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rawsr_jax.io.images import to_integer
from rawsr_jax.training.dataset import to_record
from rawsr_jax.training.triples import capture_triple
from tfds_builder.options import Options
from tfds_builder.selection import Photo
from tfds_builder.truth import load_target, load_truth


@dataclass(frozen=True)
class Shard:
    """Calling it yields its examples. Beam sends it to a worker."""

    photos: tuple[Photo, ...]
    options: Options
    conditions: str

    def __len__(self) -> int:
        return sum(len(windows(photo, self.options)) for photo in self.photos)

    def __call__(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for photo in self.photos:
            truth, target, look = load_truth(photo.path, photo.seed(self.options)), None, None
            if photo.target:
                truth, target, look = load_target(photo.target, truth)
            for top, left, height, width in windows(photo, self.options):
                window = np.s_[top : top + height, left : left + width]
                own_look = look and look.cropped(top, left, height, width, photo.shape)
                if photo.split == "train":
                    arrays = {"linear": to_integer(truth.linear[window], np.uint16)}
                else:
                    seed = photo.seed(self.options)
                    case = capture_triple(
                        photo.name, seed, truth.linear[window], truth.camera, own_look, self.conditions
                    )
                    arrays = {"mosaic": case.mosaic, "reference": case.reference, "target": case.target}
                arrays |= {} if target is None else {"target": target[window]}
                yield f"{photo.digest} {top} {left}", to_record(photo.name, truth.camera, own_look, **arrays)


def windows(photo: Photo, options: Options) -> list[tuple[int, int, int, int]]:
    """Top, left, height and width of a photograph's examples: tiles spread evenly over it, or its middle for a test."""
    if photo.split == "test":
        height, width = (min(n, options.test_size) // 64 * 64 for n in photo.shape)
        return [((photo.shape[0] - height) // 2, (photo.shape[1] - width) // 2, height, width)]
    tops, lefts = (np.linspace(0, n - options.tile, round(n / options.tile)).astype(int).tolist() for n in photo.shape)
    return [(top, left, options.tile, options.tile) for top in tops for left in lefts]


def plan_shards(photos: Sequence[Photo], options: Options, conditions: str) -> list[Shard]:
    """Runs of photographs of about `shard_megabytes` each. TFDS holds a shard in memory while it writes it."""
    runs: list[list[Photo]] = []
    size = np.inf
    for photo in photos:
        own = sum(height * width for _, _, height, width in windows(photo, options)) * (12 if photo.target else 6)
        if size + own > options.shard_megabytes * 2**20:
            runs.append([])
            size = 0
        runs[-1].append(photo)
        size += own
    return [Shard(tuple(run), options, conditions) for run in runs]
