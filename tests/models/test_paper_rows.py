"""What makes Table 1 a fair test."""

import json

import fixtures as fx
import jax
import numpy as np
import pytest

from benchmarks import table1
from rawsr_jax import InputError
from rawsr_jax.models import build_model, load_weights
from rawsr_jax.models.base import blank_shot
from rawsr_jax.models.paper.baselines import bicubic
from rawsr_jax.models.paper.patches import in_patches

pytestmark = pytest.mark.usefixtures("quickly_compiled")


def noisy_shot(height, width):
    values = np.random.default_rng(0).random((1, height, width, 3), np.float32)
    return blank_shot()._replace(mosaic=values[..., 0], reference=values)


@pytest.mark.parametrize("row", table1.PAPER)
def test_every_row_has_about_the_same_multiply_adds_and_ten_thousand_steps(row):
    config = table1.row_config(row, equal_budget=True)
    assert table1.multiply_adds(
        build_model(config.model, config.settings.to_dict()).for_crop(config.crop)
    ) == pytest.approx(70_000, rel=0.1)
    assert (config.steps, config.batch_size, config.crop) == (10_000, 6, 48)


def test_patches_are_half_a_patch_apart_and_averaged():
    def lifted_by_its_mean(shot):
        assert shot.reference.shape[1:3] == (32, 32)
        return shot.reference.repeat(2, 1).repeat(2, 2) + shot.mosaic.mean((1, 2))[:, None, None, None]

    shot = noisy_shot(80, 96)
    means = [shot.mosaic[0, y : y + 32, x : x + 32].mean() for y in (16, 32) for x in (32, 48)]
    output = in_patches(lifted_by_its_mean, shot, 32)
    assert output.shape == (1, 160, 192, 3)
    np.testing.assert_allclose(output[0, 64:96:2, 96:128:2], shot.reference[0, 32:48, 48:64] + np.mean(means), 1e-5)


@pytest.mark.parametrize("name, settings", [("dual", {"color": "global"}), ("deepisp", {"depth": 2})])
def test_a_network_that_pools_gives_a_tile_what_it_gives_the_whole(name, settings):
    model, shot = build_model(name, {"width": 8, "patch": 32, **settings}), noisy_shot(96, 128)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), shot)
    variables = jax.tree.map(lambda s: rng.normal(0, np.prod(s.shape[:-1]) ** -0.5, s.shape).astype("f4"), shapes)
    tile = shot._replace(mosaic=shot.mosaic[:, :, model.stride :], reference=shot.reference[:, :, model.stride :])
    whole, part = (jax.jit(model.apply)(variables, one) for one in (shot, tile))
    np.testing.assert_allclose(part[:, :, 2 * model.halo :], whole[:, :, 2 * (model.stride + model.halo) :], atol=1e-4)
    with pytest.raises(InputError, match="patch"):
        build_model(name, {"patch": 34})


def test_vdsr_starts_as_bicubic_with_a_signal_at_its_last_layer():
    model, shot = build_model("vdsr", {"width": 32}), noisy_shot(32, 32)
    output, variables = jax.jit(model.init_with_output)(jax.random.key(0), shot)
    np.testing.assert_allclose(output, bicubic(shot.reference), atol=1e-6)
    slopes = jax.jit(jax.grad(lambda v: model.apply(v, shot).mean()))(variables)["params"]["Conv_19"]["kernel"]
    assert np.abs(slopes).max() > 0.01  # Xavier's initialisation leaves 1e-4


def test_the_table_trains_scores_and_resumes_on_plain_folders(tmp_path, monkeypatch, capsys):
    (tmp_path / "photos").mkdir()
    fx.save(tmp_path / "photos" / "a.png", fx.scene(128, 128))
    folders = [f"--photos={tmp_path / 'photos'}", f"--test={tmp_path / 'photos'}", f"--workdir={tmp_path / 'runs'}"]
    monkeypatch.setattr("sys.argv", ["table1", *folders, "--equal_budget", "--steps=2", "--rows=deepisp"])
    monkeypatch.setitem(table1.NARROW, "deepisp", {"width": 4, "depth": 1})
    monkeypatch.setattr(table1, "tune_for_training", lambda: None)
    table1.main()
    first, cell = capsys.readouterr().out, tmp_path / "runs" / "equal_2" / "non_blind" / "deepisp"
    weights, scores = load_weights(cell / "weights.safetensors"), json.loads((cell / "scores.json").read_text())
    assert weights.model.patch == 48 and weights.training["started_from"]["config"]["conditions"] == "blind"
    assert f"| {scores['deepisp']['psnr']:.2f} / {scores['deepisp']['ssim']:.4f} | 21.71 /" in first
    table1.main()
    assert capsys.readouterr() == (first, "")
