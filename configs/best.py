"""The shipped model, grown to twice its width and by a block at each of two levels. For a GPU or a TPU.

python -m rawsr_jax.main --config=configs/best.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import fast_config


def get_config() -> ConfigDict:
    config = fast_config()
    config.settings.update(width=64, inner_width=128, late=2)
    config.update(start_from="fast", crop=128, batch_size=32, learning_rate=1.2e-3)
    config.update(half_precision=True, generated_uses=128)
    return config
