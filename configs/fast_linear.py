"""The shipped model for raws without a mosaic. docs/model-card.md has its hardware, time and scores.

python -m rawsr_jax.main --config=configs/fast_linear.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import fast_config


def get_config() -> ConfigDict:
    return fast_config("linear")
