"""Build the data set: python -m tfds_builder --source FOLDER [--data_dir FOLDER] [--config blind|non_blind]"""

import dataclasses
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from absl import app, flags, logging

from rawsr_jax.errors import InputError
from rawsr_jax.training.dataset import CONFIGS, read_manifest
from tfds_builder.options import Options
from tfds_builder.tfds_builder import RawSr

flags.DEFINE_multi_string("source", [], "A folder of raws or photographs; repeat it for several.")
flags.DEFINE_multi_string("test_source", [], "A folder that is all for testing; repeat it for several.")
flags.DEFINE_string("targets", "", "A folder of retouched targets, named as their raws.")
flags.DEFINE_string("train_list", "", "A text file of the names to train on, one a line.")
flags.DEFINE_string("test_list", "", "A text file of the names to test on, one a line.")
flags.DEFINE_string("make", "", "Keep only cameras whose make has this text.")
flags.DEFINE_float("test_share", Options.test_share, "The share to test on, where no list or folder says.")
flags.DEFINE_float("max_noise", Options.max_noise, "Skip raws with more noise, over the signal at middle grey.")
flags.DEFINE_float("min_sharpness", Options.min_sharpness, "Skip raws whose strongest edges are softer.")
flags.DEFINE_integer("tile", Options.tile, "Side of a training tile: at least twice the crop, plus 20.")
flags.DEFINE_integer("test_size", Options.test_size, "Longest side of a test target.")
flags.DEFINE_integer("shard_megabytes", Options.shard_megabytes, "About how much is held in memory at once.")
flags.DEFINE_integer("seed", Options.seed, "For the split, and for the test captures.")
_CONFIG = flags.DEFINE_enum("config", "blind", CONFIGS, "The degradation.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where to build. Default: TFDS's usual folder.")
_BEAM_RUNNER = flags.DEFINE_string("beam_runner", None, "Write the shards on Apache Beam, with this runner.")
_BEAM_OPTIONS = flags.DEFINE_string("beam_options", "", "Beam's own flags, as one string.")


def main(argv: Sequence[str]) -> int:
    """Build, and say what went in."""
    if len(argv) > 1:
        raise app.UsageError(f"unexpected argument {argv[1]}", exitcode=2)
    logging.set_verbosity(logging.ERROR)
    values: dict[str, Any] = {field.name: flags.FLAGS[field.name].value for field in dataclasses.fields(Options)}
    values.update(source=tuple(values["source"]), test_source=tuple(values["test_source"]))
    try:
        builder = RawSr(options=Options(**values), config=_CONFIG.value, data_dir=_DATA_DIR.value)
        builder.download_and_prepare(download_config=_download_config())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    manifest = read_manifest(Path(builder.data_dir))
    for photo in manifest["skipped"]:
        print(f"Skipped {photo['name']}: {photo['reason']}", file=sys.stderr)
    for split in ("train", "test"):
        counts = [photo["examples"] for photo in manifest["photographs"] if photo["split"] == split]
        print(f"{split}: {sum(counts)} examples from {len(counts)} photographs", file=sys.stderr)
    print(f"Built {builder.data_dir}", file=sys.stderr)
    return 0


def _download_config() -> tfds.download.DownloadConfig:
    if not _BEAM_RUNNER.value:
        return tfds.download.DownloadConfig()
    try:
        from apache_beam.options.pipeline_options import PipelineOptions
    except ImportError:
        raise InputError("--beam_runner needs Apache Beam: install rawsr-jax with the `beam` extra") from None
    options = PipelineOptions(shlex.split(_BEAM_OPTIONS.value))
    return tfds.download.DownloadConfig(beam_runner=_BEAM_RUNNER.value, beam_options=options)


if __name__ == "__main__":
    app.run(main)
