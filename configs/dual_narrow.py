"""The shipped `dual`: the paper's network for real cameras, with their range of blur, noise and picture styles.

python -m rawsr_jax.main --config=configs/dual_narrow.py --config.photos=FOLDER

docs/model-card-dual.md has its hardware, time and scores.
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("dual", width=96, color_width=32, offset=False, dtype="float32")
    config.update(conditions="real_and_blind", vary_style=True, generated=0.1, crop=64, learning_rate=2.5e-3)
    return config
