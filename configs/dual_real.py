"""The dual network for real cameras: their range of blur, noise and picture styles, in bfloat16. For a GPU or a TPU.

python -m rawsr_jax.main --config=configs/dual_real.py --config.photos=FOLDER
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import paper_config


def get_config() -> ConfigDict:
    config = paper_config("dual", width=128, offset=False, dtype="bfloat16")
    config.update(conditions="real", vary_scenes=True, vary_style=True, grid_penalty=1.0, crop=128, batch_size=24)
    config.update(optimizer="muon", learning_rate=1e-3, schedule="linear", weight_decay=0.02, average=0.998)
    return config
