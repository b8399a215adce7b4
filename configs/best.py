"""The shipped model's module, twice as wide, and deeper. For a GPU or a TPU.

python -m rawsr_jax.main --config=configs/best.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("fast", width=64, inner_width=128, outer=2, inner=6, coarse=3, blur_terms=7)
    config.update(crop=128, batch_size=32, border=8, learning_rate=1e-3, generated=0.2)
    return config
