import contextlib
import dataclasses
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import fixtures as fx
import jax
import numpy as np
import pytest
from scipy import ndimage
from training.tiny import get_config

from configs import dual
from rawsr_jax import InputError, ops, upscale
from rawsr_jax.models import build_model, load_weights
from rawsr_jax.training.config import paper_config
from rawsr_jax.training.data import batches, open_sources, validation_scenes
from rawsr_jax.training.examples import scene_size
from rawsr_jax.training.loop import WEIGHTS_NAME, Run, train_and_evaluate
from rawsr_jax.training.optimizers import rate_share
from rawsr_jax.training.sources import Scene, Source, photo_source
from rawsr_jax.training.step import Batch, build_step, initial_state

pytestmark = pytest.mark.usefixtures("quickly_compiled")
TINY = Path(__file__).with_name("tiny.py")
STORED = Path(__file__).parent.parent / "stored"


def start(workdir, *flags, config=TINY, devices=1, **environment):
    command = [sys.executable, "-m", "rawsr_jax.main", f"--config={config}", f"--workdir={workdir}", *flags]
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), **environment}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def start_smoke(workdir, *flags):
    """Its runs are long enough to repay the optimiser, and share one compiled step."""
    return start(workdir, *flags, config=TINY.parents[2] / "configs" / "smoke.py", JAX_DISABLE_MOST_OPTIMIZATIONS="0")


def finish(process, status=0):
    log = process.communicate(timeout=300)[1]
    assert process.returncode == status and "Traceback" not in log, log
    return log


def parameters(workdir):
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(load_weights(workdir / WEIGHTS_NAME).variables)])


def quick():
    """Without warm-up, so that a few steps move the weights far more than any tolerance here."""
    return ["--config.schedule=paper", "--config.average=0"]


def test_many_devices_and_hosts_equal_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        coordinator = f"--coordinator=127.0.0.1:{spare.getsockname()[1]}"
    finish(start(tmp_path / "one", *quick()))
    assert "batch of 6 is padded to 8" in finish(start(tmp_path / "four", *quick(), devices=4))
    hosts = [start(tmp_path / "two", *quick(), coordinator, "--hosts=2", f"--host={n}", devices=2) for n in (0, 1)]
    logs = [finish(host) for host in hosts]
    assert "4 x cpu on 2 host(s)" in logs[0] and "step" not in logs[1]
    for other in ("four", "two"):
        np.testing.assert_allclose(parameters(tmp_path / other), parameters(tmp_path / "one"), atol=2e-5)
        (tmp_path / other / WEIGHTS_NAME).unlink()
    assert "ended at step 4" in finish(start(tmp_path / "two", *quick()))  # from the checkpoint, on other devices
    np.testing.assert_allclose(parameters(tmp_path / "two"), parameters(tmp_path / "one"), atol=2e-5)
    assert np.mean(parameters(tmp_path / "one") != 0) > 0.9


def test_a_killed_and_resumed_run_of_fast_with_muon_equals_an_unbroken_one(tmp_path):
    flags = ["--config.steps=150", "--config.checkpoint_every=30", "--config.generated=0.3"]
    process = start_smoke(tmp_path / "broken", *flags)
    while not (tmp_path / "broken" / "checkpoints" / "30").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    finish(process, -9)
    assert "Resuming from step 30" in finish(start_smoke(tmp_path / "broken", *flags))
    finish(start_smoke(tmp_path / "whole", *flags))
    np.testing.assert_array_equal(parameters(tmp_path / "broken"), parameters(tmp_path / "whole"))
    assert load_weights(tmp_path / "whole" / WEIGHTS_NAME).training["config"]["optimizer"] == "muon"


def test_a_finished_run_takes_more_steps_with_its_optimiser(tmp_path, monkeypatch):
    monkeypatch.setattr("rawsr_jax.training.step.rate_share", lambda *_: 5.0)  # the same for either length
    config = get_config()
    train_and_evaluate(config, tmp_path / "longer")
    config.steps = 8
    assert [train_and_evaluate(config, tmp_path / name).training["steps"] for name in ("longer", "whole")] == [8, 8]
    np.testing.assert_array_equal(parameters(tmp_path / "longer"), parameters(tmp_path / "whole"))


def test_a_run_is_not_resumed_under_conditions_whose_values_have_changed(tmp_path, monkeypatch):
    train_and_evaluate(get_config(), tmp_path)
    monkeypatch.setitem(ops.CONDITIONS, "blind", (dataclasses.replace(ops.CONDITIONS["blind"][0], radius=(1, 4)),))
    with pytest.raises(InputError, match="values of the conditions"):
        train_and_evaluate(get_config(), tmp_path)


def test_a_refused_run_gives_one_line_and_leaves_unfinished_checkpoints_to_the_next_save(tmp_path):
    unfinished = tmp_path / "checkpoints" / "9.orbax-checkpoint-tmp"
    unfinished.mkdir(parents=True)
    log = finish(start(tmp_path, "--config.start_from=missing"), 1)
    assert log.splitlines()[-1].startswith("error: no model 'missing'") and unfinished.exists()
    config = get_config()
    config.steps = 1
    train_and_evaluate(config, tmp_path)
    assert not unfinished.exists()


def test_a_run_that_starts_from_weights_draws_new_examples(tmp_path):
    def first_crops(name, start_from):
        config = get_config()
        config.start_from = start_from
        with contextlib.closing(Run(config, tmp_path / name)) as run:
            return next(batches(run.source, run.config, 0)).scenes.pixels

    earlier = str(STORED / "run_1" / WEIGHTS_NAME)
    np.testing.assert_array_equal(first_crops("a", earlier), first_crops("b", earlier))
    assert (first_crops("a", earlier) != first_crops("c", "")).mean((2, 3, 4)).min() > 0.5


def test_a_run_from_shipped_weights_outlives_their_replacement(tmp_path, monkeypatch):
    monkeypatch.setattr("rawsr_jax.models.weights.SHIPPED", tmp_path)
    shutil.copy(STORED / "run_1" / WEIGHTS_NAME, tmp_path / "fast.safetensors")
    config = get_config()
    config.start_from = "fast"
    first = train_and_evaluate(config, tmp_path / "run").training
    shutil.copy(STORED / "weights_1" / "fast.safetensors", tmp_path)
    config.steps = 6
    later = train_and_evaluate(config, tmp_path / "run").training
    assert later["steps"] == 6 and later["started_from"] == first["started_from"]


def test_gradients_are_clipped(tmp_path):
    def gradient_norm(clip):
        config = get_config()
        config.update(steps=1, clip=clip)
        with contextlib.closing(Run(config, tmp_path / str(clip))) as run:
            run.train(lambda: False)
            state = run.checkpoints.state(jax.device_get(initial_state(run.model, config)))
        tenths = jax.tree.leaves(state.optimizer[0].mu)  # what Adam keeps of its first gradient
        return 10 * np.sqrt(sum(np.sum(leaf**2) for leaf in tenths))

    assert gradient_norm(1e-3) == pytest.approx(1e-3, rel=1e-3) and gradient_norm(0.0) > 1e-2


def test_a_validation_folder_leaves_every_photograph_to_training(tmp_path):
    for name, level in (("train/a", 10), ("train/b", 20), ("check/c", 30)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        fx.save(tmp_path / f"{name}.png", np.full((96, 96, 3), level / 255))
    config = get_config()
    config.update(photos=str(tmp_path / "train"), validation=str(tmp_path / "check"), batch_size=32)
    training, validation = open_sources(config, print)
    assert set(next(batches(training, config, 0)).scenes.pixels.ravel()) == {10, 20}
    assert set(validation_scenes(validation, config).pixels.ravel()) == {30}
    config.photos = str(tmp_path)
    with pytest.raises(InputError, match="must be apart"):
        open_sources(config, print)


def test_smoke_trains_a_model_that_upscales(tmp_path):
    log = finish(start_smoke(tmp_path))
    assert all(words in log for words in ("procedural scenes", "--config.photos", "Devices: 1", "expected time left"))
    assert any((tmp_path / "tensorboard").iterdir())
    trained, untrained = (load_weights(tmp_path / WEIGHTS_NAME) for _ in range(2))
    untrained.variables["params"]["out"]["kernel"] = 0 * trained.variables["params"]["out"]["kernel"]
    values = fx.halved(ndimage.gaussian_filter(fx.sensed(fx.scene()), (1.3, 1.3, 0)))
    raw = fx.write_dng(tmp_path / "a.dng", values + np.random.default_rng(0).normal(0, 0.003, values.shape))
    better, start_score = (fx.psnr(upscale(raw, model=weights), fx.scene()) for weights in (trained, untrained))
    assert better > start_score + 0.15


def test_with_no_data_set_the_papers_config_runs_a_labelled_trial(tmp_path, root):
    flags = ["--config.settings.width=8"]
    log = finish(start(tmp_path / "run", *flags, config=root / "configs" / "dual.py", TFDS_DATA_DIR=str(tmp_path)))
    assert "python -m tfds_builder" in log and "TRIAL" in log and not (tmp_path / "run").exists()
    assert load_weights(tmp_path / "run_trial" / WEIGHTS_NAME).training["steps"] == 20


def test_the_clock_ends_a_run_until_it_is_given_more_minutes(tmp_path, capsys):
    config = get_config()
    config.update(steps=10**6, minutes=0.01)
    steps = train_and_evaluate(config, tmp_path).training["steps"]
    assert 0 < steps < 10**6 and train_and_evaluate(config, tmp_path).training["steps"] == steps
    assert "This run ended" in capsys.readouterr().err
    config.minutes = 0.01 + load_weights(tmp_path / WEIGHTS_NAME).training["minutes"] + 0.05  # that is rounded
    assert train_and_evaluate(config, tmp_path).training["steps"] > steps


def test_the_loss_falls_and_the_step_is_compiled_once(tmp_path, capsys, monkeypatch):
    config, traced = get_config(), []
    config.update(steps=200, log_every=50, learning_rate=2e-2)
    monkeypatch.setattr("rawsr_jax.training.step.rate_share", lambda *given: traced.append(1) or rate_share(*given))
    train_and_evaluate(config, tmp_path)
    assert len(traced) == 1
    losses = [float(line.split()[3][:-1]) for line in capsys.readouterr().err.splitlines() if " loss " in line]
    assert losses[-1] < 0.7 * losses[0]


def test_the_seed_the_length_and_the_rate_do_not_shape_the_steps_program():
    config, zeros = get_config(), np.zeros(1, np.float32)
    model, size = build_model(config.model, config.settings.to_dict()), scene_size(config.crop, config.conditions)
    state = jax.eval_shape(lambda: initial_state(model, config))
    batch = Batch(Scene(np.zeros((1, 6, size, size, 3), np.uint8)), np.arange(6)[None])

    def program(**changes):
        config.update(changes)
        step = build_step(model, config)
        return step.func.lower(*step.args, state, batch, zeros, zeros).as_text()

    assert program() == program(seed=7, steps=99, learning_rate=0.3) != program(clip=0.1)


def test_fine_tuning_starts_from_the_given_weights_and_keeps_them(tmp_path):
    config = get_config()
    config.update(start_from=str(STORED / "run_1" / WEIGHTS_NAME), seed=5, learning_rate=1e-4)
    record = train_and_evaluate(config, tmp_path).training
    assert 0 < np.abs(parameters(tmp_path) - parameters(STORED / "run_1")).max() < 1e-3
    assert record["started_from"] == load_weights(config.start_from).training and str(STORED) not in str(record)
    for name, cause in ((tmp_path / WEIGHTS_NAME, "overwrite"), ("fast", "start_from was"), ("", "start_from was")):
        config.start_from = str(name)
        with pytest.raises(InputError, match=cause):
            train_and_evaluate(config, tmp_path)
    config.start_from = "fast"
    with pytest.raises(InputError, match="another model"):
        train_and_evaluate(config, tmp_path / "new")


def test_fine_tuning_never_exports_weights_that_validate_worse(tmp_path, capsys):
    config = get_config()
    config.update(start_from=str(STORED / "run_1" / WEIGHTS_NAME), learning_rate=30.0)
    for _ in range(2):  # and not when the ended run is asked for again
        assert train_and_evaluate(config, tmp_path).training["steps"] == 0
        np.testing.assert_array_equal(parameters(tmp_path), parameters(STORED / "run_1"))
    log = capsys.readouterr().err
    assert "step 0: validation PSNR" in log and log.count("at the start; not exported") == 2


def test_the_papers_full_step_lowers_for_tpu_and_cuda(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    config = dual.get_config()
    config.update(dataset="", conditions="blind")
    model, zeros = build_model(config.model, config.settings.to_dict()), np.zeros(1, np.float32)
    state = jax.eval_shape(lambda: initial_state(model, config))
    size = scene_size(config.crop, "blind")
    camera = ops.Camera(np.zeros((1, 6, 3, 3), "f4"), np.zeros((1, 6, 3), "f4"))
    batch = Batch(Scene(np.zeros((1, 6, size, size, 3), np.uint16), camera), np.arange(6)[None])
    traced = jax.jit(build_step(model, config)).trace(state, batch, zeros, zeros)
    for platform in ("tpu", "cuda"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "all_reduce" in text and "6x512x512x3" in text and "lapack" not in text and "f64" not in text


def test_a_diverged_run_stops_without_a_checkpoint(tmp_path):
    config = get_config()
    config.learning_rate = 1e30
    with pytest.raises(InputError, match="not finite"):
        train_and_evaluate(config, tmp_path)
    assert not (tmp_path / WEIGHTS_NAME).exists() and not any((tmp_path / "checkpoints").iterdir())


def test_a_checkpoint_of_format_1_opens_and_refuses_other_settings_or_data(tmp_path):
    shutil.copytree(STORED / "run_1" / "checkpoints", tmp_path / "checkpoints")
    train_and_evaluate(get_config(), tmp_path)
    np.testing.assert_array_equal(parameters(tmp_path), parameters(STORED / "run_1"))
    fx.save(tmp_path / "a.png", fx.scene())
    for change, cause in (({"seed": 1}, "seed was 0"), ({"photos": str(tmp_path)}, "data was")):
        config = get_config()
        config.update(change)
        with pytest.raises(InputError, match=cause):
            train_and_evaluate(config, tmp_path)


def test_a_truncated_checkpoint_gets_its_advice_alone(tmp_path):
    shutil.copytree(STORED / "run_1" / "checkpoints", tmp_path / "checkpoints")
    for path in (tmp_path / "checkpoints").rglob("d/*"):
        os.truncate(path, 50)
    assert finish(start(tmp_path), 1).endswith("is damaged; remove it to go on from the one before\n")


@pytest.mark.parametrize("change, cause", [({"crop": 30}, "crop"), ({"loss": "l2"}, "loss"), ({"steps": 0}, "steps")])
def test_a_wrong_config_is_refused(tmp_path, change, cause):
    config = paper_config()
    config.update(change)
    with pytest.raises(InputError, match=f"config.{cause}"):
        train_and_evaluate(config, tmp_path)


def test_a_wrong_flag_gets_no_traceback(tmp_path):
    assert "stepz" in finish(start(tmp_path, "--config.stepz=3"), 2)


def test_bad_photographs_are_named_and_left_out(tmp_path):
    fx.save(tmp_path / "good.jpg", fx.scene())
    fx.save(tmp_path / "grey.png", fx.scene()[..., 0])
    fx.save(tmp_path / "small.png", fx.scene(40, 40))
    (tmp_path / "bad.jpg").write_bytes(b"junk")
    lines = []
    source = photo_source(tmp_path, 100, lines.append)
    assert source.count == 2 and "bad.jpg" in lines[0] and "small.png" in lines[1]
    assert source.read(1).pixels.shape == (192, 256, 3)


def test_training_never_sees_the_held_out_scenes():
    source = Source("", "", 64, lambda index: Scene(np.full((9, 9, 3), index)))
    seen = [
        {source.example(np.random.default_rng(n), 8, held_out=h).pixels[0, 0, 0] for n in range(600)}
        for h in (False, True)
    ]
    assert seen == [set(range(62)), {62, 63}]
