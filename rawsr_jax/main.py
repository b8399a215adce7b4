"""Train a model: python -m rawsr_jax.main --config=configs/fast.py [--workdir=FOLDER] [--config.KEY=VALUE]"""

import sys
from collections.abc import Sequence
from pathlib import Path

import jax
from absl import app, flags, logging
from ml_collections import ConfigDict, config_flags

from rawsr_jax.errors import InputError, MissingDataset
from rawsr_jax.runtime.allocator import tune_for_training
from rawsr_jax.training.config import trial_config
from rawsr_jax.training.loop import say, train_and_evaluate

_CONFIG = config_flags.DEFINE_config_file("config", None, "The training config.", lock_config=True)
_WORKDIR = flags.DEFINE_string("workdir", None, "Folder for checkpoints, logs and weights. Default: runs/CONFIG_NAME.")
_DISTRIBUTED = flags.DEFINE_bool("distributed", False, "Join the other hosts of a TPU pod, Slurm job or MPI launch.")
_COORDINATOR = flags.DEFINE_string("coordinator", None, "HOST:PORT of host 0, to join hosts that were started by hand.")
_HOSTS = flags.DEFINE_integer("hosts", None, "With --coordinator: how many hosts there are.")
_HOST = flags.DEFINE_integer("host", None, "With --coordinator: this host's number, from 0.")


def main(argv: Sequence[str]) -> int:
    """Run the config, and give the exit status."""
    if len(argv) > 1:
        raise app.UsageError(f"unexpected argument {argv[1]}", exitcode=2)
    logging.set_verbosity(logging.ERROR)
    tune_for_training()
    if _DISTRIBUTED.value or _COORDINATOR.value:
        jax.distributed.initialize(_COORDINATOR.value, _HOSTS.value, _HOST.value)
    name = Path(config_flags.get_config_filename(flags.FLAGS["config"])).name.replace(".py", "").replace(":", "_")
    try:
        _train_or_try(_CONFIG.value, Path(_WORKDIR.value or f"runs/{name}"))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


def _train_or_try(config: ConfigDict, workdir: Path) -> None:
    try:
        train_and_evaluate(config, workdir)
    except MissingDataset as error:
        if config.data_dir:
            raise
        say(f"Note: {error}.\nTRIAL: a few small steps on procedural scenes follow. Their weights are of no use.")
        train_and_evaluate(trial_config(config), workdir.with_name(f"{workdir.name}_trial"))
        say("TRIAL finished. Build the data set, and run the same command again.")


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except (flags.Error, OSError, AttributeError, KeyError, NameError, SyntaxError, TypeError, ValueError) as error:
        print(f"error: {error}\n{__doc__}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    flags.mark_flag_as_required("config")
    app.run(main, flags_parser=_parse_flags)
