"""The shipped model's module, twice as wide, and deeper. For a GPU or a TPU.

python -m rawsr_jax.main --config=configs/best.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import fast_config


def get_config() -> ConfigDict:
    config = fast_config()
    config.settings.update(width=64, inner_width=128, inner=6, coarse=3)
    config.update(crop=128, batch_size=24, learning_rate=1.5e-3, half_precision=True, generated_uses=64)
    return config
