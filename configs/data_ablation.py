"""Section 4.4: the full model, trained on data from a simpler pipeline. `all` takes the three shortcuts together.

python -m rawsr_jax.main --config=configs/data_ablation.py:bicubic
"""

from ml_collections import ConfigDict

from rawsr_jax.training.config import paper_config


def get_config(shortcut: str = "all") -> ConfigDict:
    config = paper_config("dual", width=128)
    if shortcut not in ("all", *config.pipeline):
        raise ValueError(f"the shortcut must be all, {', '.join(config.pipeline)}")
    config.pipeline.update({name: shortcut in ("all", name) for name in config.pipeline})
    return config
