"""Fine-tune the shipped model on one's own Bayer raws. docs/training.md has the recipe.

python -m tfds_builder --source RAWS --test_share 0
python -m rawsr_jax.main --config=configs/own_camera.py
"""

from ml_collections import ConfigDict

from rawsr_jax.models import load_weights
from rawsr_jax.models.registry import model_settings
from rawsr_jax.training.config import default_config


def get_config() -> ConfigDict:
    config = default_config("fast", **model_settings(load_weights("fast").model))
    config.update(start_from="fast", dataset="blind", conditions="real", steps=3000, checkpoint_every=1000)
    config.update(border=4, batch_size=16, learning_rate=1e-4, grid_penalty=1.5)
    return config
