import fixtures as fx
import numpy as np
import pytest
from scipy import ndimage

from rawsr_jax import restore

Y, X = np.indices((480, 480))
BARS = np.where((Y < 240) & ((X + Y / 7) % 10 < 5), 0.35, 0.2)[..., None] * np.ones(3)
FLAT, STRIPED = np.s_[300:460, 20:460], np.s_[20:220, 20:460, 1]
WAVE = np.exp(2j * np.pi * (X + Y / 7) / 10)[STRIPED[:2]]


def result(cell=fx.CELLS["RGGB"], shot=4e-4, **options):
    scene = BARS.copy()
    scene[:, :240][:120] = fx.linear(fx.scene(480, 480))[:120, :240]  # for the blur to be judged by
    values = fx.halved(ndimage.gaussian_filter(scene, (1.3, 1.3, 0))) / fx.GAINS
    values += np.random.default_rng(0).normal(size=values.shape) * np.sqrt(shot * values)
    return restore(fx.mosaicked(values, cell), cell, fx.GAINS, **options)


def contrast(image):
    return abs((image[STRIPED] * WAVE)[120:].mean() - image[STRIPED][120:].mean() * WAVE[120:].mean())


def grain(image):
    return image[FLAT].mean(-1).std()


@pytest.mark.parametrize("model, cell", [("fast", fx.CELLS["RGGB"]), ("bayes", fx.CELLS["RGGB"]), ("fast", fx.X_TRANS)])
def test_denoise_gives_back_even_colourless_grain_and_leaves_edges(model, cell):
    clean, grainy = (result(cell, 1e-3 if model == "fast" else 1e-4, model=model, denoise=share) for share in (1, 0.3))
    assert grain(grainy) > 2 * grain(clean) and contrast(grainy) == pytest.approx(contrast(clean), rel=0.05)
    added, n = (grainy - clean)[300:456, 24:456], 2 * len(cell)
    assert np.ptp(added, axis=-1).std() < 0.05 * added.std() and abs(added.mean()) < 0.002 * 0.2
    by_site = added[..., 1].reshape(-1, n, added.shape[1] // n, n).std((0, 2))
    assert by_site.std() < 0.06 * by_site.mean()


@pytest.mark.parametrize("model", ["fast", "bayes"])
def test_strength_moves_edges_and_not_grain(model):
    soft, usual, hard = (result(shot=4e-5, model=model, strength=strength) for strength in (0.3, 1, 1.6))
    least = 0.1 if model == "fast" else 0.02  # bayes undoes less to begin with
    assert contrast(soft) / (1 - least) < contrast(usual) < contrast(hard) / (1 + least)
    assert grain(soft) == pytest.approx(grain(usual), rel=0.4) == grain(hard)


def test_with_both_at_zero_it_is_a_plain_enlargement():
    blurred = ndimage.gaussian_filter(BARS, (1.3, 1.3, 0))
    plain, captured = result(strength=0, denoise=0), fx.halved(blurred).repeat(2, 0).repeat(2, 1)
    assert contrast(captured) * 0.95 < contrast(plain) < contrast(blurred) * 1.1
    assert grain(plain) == pytest.approx(np.sqrt(4e-4 * 0.2), rel=0.3)
