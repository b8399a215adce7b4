"""The builder. A build's config is named after a hash of its sources and options, so an old one is never reused."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from rawsr_jax.errors import InputError, MissingDataset
from rawsr_jax.training import dataset
from tfds_builder import selection
from tfds_builder.options import Options
from tfds_builder.shards import Shard, plan_shards, windows


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look the name up on its public server. A build of one's own files is never there."""


class RawSr(tfds.core.ShardBasedBuilder):
    """Clean linear tiles to train on, and fixed triples of raw, reference and target to test on."""

    VERSION = tfds.core.Version(f"{dataset.FORMAT_VERSION}.0.0")
    BUILDER_CONFIGS = [
        tfds.core.BuilderConfig("blind", description="Disk radius 1 to 5, and motion 3 to 11."),
        tfds.core.BuilderConfig("non_blind", description="Disk radius 5, and no motion."),
    ]

    def __init__(self, *, options: Options | None = None, config: Any = "blind", **kwargs: Any) -> None:
        """Without `options` it opens the build that was asked for last, or waits for `tfds build`'s manual folder."""
        name, self.options = getattr(config, "name", config or "blind"), options
        self.conditions, self._kwargs = re.sub(r"_[0-9a-f]{12}$", "", name), {**kwargs, "file_format": "array_record"}
        if self.conditions not in dataset.CONFIGS:
            raise InputError(f"the config must be {' or '.join(dataset.CONFIGS)}, not {name!r}")
        if options:
            self.photos = selection.list_photos(options)
            self.digest = selection.build_digest(self.photos, options)
            name = f"{self.conditions}_{self.digest[:12]}"
        elif name == self.conditions:
            with contextlib.suppress(MissingDataset):
                name = dataset.latest_build(name, kwargs.get("data_dir")).parent.name
        super().__init__(config=name if name == self.conditions else tfds.core.BuilderConfig(name), **self._kwargs)

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        download_config = (download_config or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
        if self.options:
            super().download_and_prepare(download_config=download_config, **{**kwargs, "file_format": None})
            (Path(self.data_dir) / dataset.MANIFEST).touch()  # which makes it the latest
        elif download_config.manual_dir or not self.is_prepared():
            # A build's name follows from its files, so this builder becomes the one that knows them.
            options = Options(source=(str(download_config.manual_dir),) if download_config.manual_dir else ())
            known = RawSr(options=options, config=self.conditions, **self._kwargs)
            known.download_and_prepare(download_config=download_config, **kwargs)
            self.info.__dict__, self.__dict__ = known.info.__dict__, known.__dict__  # TFDS keeps `info` apart

    def _info(self) -> tfds.core.DatasetInfo:
        return _LocalInfo(builder=self, description=self.__doc__, features=dataset.features(), disable_shuffling=True)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Shard]]:
        assert self.options
        self.photos = selection.screen(self.photos, self.options)
        by_split = {s: [p for p in self.photos if p.split == s and not p.skipped] for s in ("train", "test")}
        self.shards = {
            s: plan_shards(photos, self.options, self.conditions) for s, photos in by_split.items() if photos
        }
        return self.shards

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        super()._download_and_prepare(dl_manager, download_config)
        # Under Beam, TFDS sorts the shards' numbers as text, and so mixes up their lengths from the eleventh on.
        splits = [
            info.replace(shard_lengths=list(map(len, self.shards[name]))) for name, info in self.info.splits.items()
        ]
        self.info.set_splits(tfds.core.SplitDict(splits))
        (Path(self.data_dir) / dataset.MANIFEST).write_text(json.dumps(self._manifest(), indent=1))

    def _manifest(self) -> dict[str, Any]:
        def entry(photo: selection.Photo) -> dict[str, Any]:
            return {"name": photo.name, "sha256": photo.digest, "noise": photo.noise, "sharpness": photo.sharpness}

        assert self.options
        kept, skipped = ([p for p in self.photos if bool(p.skipped) == which] for which in (False, True))
        return {
            "format_version": dataset.FORMAT_VERSION,
            "config": self.conditions,
            "digest": self.digest,
            "options": selection.public_options(self.options),
            "photographs": [{**entry(p), "split": p.split, "examples": len(windows(p, self.options))} for p in kept],
            "skipped": [{**entry(p), "reason": p.skipped} for p in skipped],
        }
