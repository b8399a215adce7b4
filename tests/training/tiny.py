"""The quickest config to compile."""

from rawsr_jax.training.config import default_config


def get_config():
    config = default_config("deepisp", width=4, depth=1)
    config.update(crop=32, steps=4, optimizer="adam", validation_size=1, conditions="blind", vary_scenes=False)
    return config
