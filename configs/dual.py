"""The full model and recipe of "Towards Real Scene Super-Resolution with Raw Images", on the built data set.

python -m rawsr_jax.main --config=configs/dual.py [--config.dataset=non_blind]
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import paper_config


def get_config() -> ConfigDict:
    return paper_config("dual", width=128, offset=False, dtype="float32")
