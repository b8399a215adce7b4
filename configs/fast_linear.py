"""The shipped model for raws without a mosaic. docs/model-card.md has its hardware, time and scores.

python -m rawsr_jax.main --config=configs/fast_linear.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("fast", coarse=2, late=1, blur_terms=7, sensor="linear")
    config.update(start_from="fast", conditions="real_linear", crop=72, batch_size=8, border=4, generated=0.2)
    config.update(learning_rate=1.2e-3, grid_penalty=1.5, average=0.999)
    return config
