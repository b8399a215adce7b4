"""Each row of the paper's Table 1, at full size and with the paper's recipe.

python -m rawsr_jax.main --config=configs/table1.py:rdn [--config.dataset=non_blind]
"""

from typing import Any

from ml_collections import ConfigDict

from rawsr_jax.training.config import paper_config

ROWS: dict[str, dict[str, Any]] = {
    "sid": {"model": "sid", "width": 32, "levels": 5},
    "deepisp": {"model": "deepisp", "width": 64, "depth": 15},
    "srcnn": {"model": "srcnn", "width": 64},
    "vdsr": {"model": "vdsr", "width": 64, "depth": 20},
    "srdensenet": {"model": "srdensenet", "width": 128, "blocks": 8},
    "rdn": {"model": "rdn", "width": 64, "blocks": 16, "depth": 8},
    "no_color_branch": {"width": 128, "color": "none"},
    "global_color": {"width": 128, "color": "global"},
    "no_raw": {"width": 128, "raw": False},
    "no_fusion": {"width": 128, "fusion": False},
    "full": {"width": 128},
}


def get_config(row: str = "") -> ConfigDict:
    if row not in ROWS:
        raise ValueError(f"name a row, as in configs/table1.py:rdn; they are {', '.join(ROWS)}")
    return paper_config(**ROWS[row])
