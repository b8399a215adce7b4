import fixtures as fx
import numpy as np

from rawsr_jax.training.subjects import generated_subject


def subject(seed):
    return generated_subject(np.random.default_rng(seed), 96, lambda: fx.as_uint8(fx.scene(96, 96)))


def test_a_subject_depends_on_its_seed_alone():
    assert all(
        (subject(seed) == subject(seed)).all() and (subject(seed) != subject(seed + 1)).any() for seed in range(8)
    )


def test_subjects_include_lights_in_the_dark_plain_fields_and_crisp_edges():
    greens = np.array([subject(seed)[..., 1] for seed in range(60)], float)
    steps = np.abs(np.diff(greens))
    assert ((np.median(greens, (1, 2)) < 50) & (greens.max((1, 2)) > 220)).sum() >= 3
    assert (steps.max((1, 2)) <= 2).sum() >= 2 and (np.mean(steps > 40, (1, 2)) > 0.05).sum() >= 10
