import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import fixtures as fx
import numpy as np
import pytest
import tensorflow_datasets as tfds
from ml_collections import ConfigDict
from scipy import ndimage

from configs import own_camera
from rawsr_jax import InputError, ops
from rawsr_jax.models import build_model, load_weights
from rawsr_jax.training import dataset
from rawsr_jax.training.config import paper_config
from rawsr_jax.training.loop import train_and_evaluate
from tfds_builder import selection
from tfds_builder.options import Options
from tfds_builder.tfds_builder import RawSr

pytestmark = pytest.mark.usefixtures("quickly_compiled")
STORED = Path(__file__).parent.parent / "stored" / "dataset_1"
SCENES = {name: fx.scene(256, 384, name, soft=1.0) for name in ("astronaut", "coffee", "chelsea")}


@pytest.fixture
def source(tmp_path):
    for (name, scene), cell in zip(SCENES.items(), ("RGGB", "RGGB", "GBRG")):
        fx.write_dng(tmp_path / "raws" / f"{name}.dng", fx.sensed(scene), fx.CELLS[cell])
    (tmp_path / "test.txt").write_text("coffee\n")
    return tmp_path / "raws"


def options(source, **changes):
    usual = {"source": (str(source),), "test_list": str(source.parent / "test.txt"), "tile": 96, "min_sharpness": 0.2}
    return Options(**usual | changes)


def build(source, config="blind", **changes):
    builder = RawSr(options=options(source, **changes), config=config, data_dir=source.parent / "data")
    builder.download_and_prepare()
    return Path(builder.data_dir)


def test_the_command_builds_screens_and_reports(source):
    values = fx.sensed(SCENES["astronaut"])
    fx.write_dng(source / "noisy.dng", values + np.random.default_rng(0).normal(0, 0.02, values.shape))
    fx.write_dng(source / "blurred.dng", ndimage.gaussian_filter(values, (5, 5, 0)))
    (source / "damaged.dng").write_bytes((source / "coffee.dng").read_bytes()[:9000])
    shutil.copy(source / "astronaut.dng", source / "twin.dng")
    fx.save(source / "coffee.jpg", SCENES["coffee"])
    fx.save(source / "photo.png", SCENES["chelsea"][:128, :192])
    flags = ["--source", source, "--data_dir", "data", "--tile=96", "--test_list=test.txt", "--min_sharpness=0.2"]
    log = subprocess.run(
        [sys.executable, "-m", "tfds_builder", *flags], cwd=source.parent, capture_output=True, text=True
    ).stderr
    assert "train: 6 examples from 3 photographs" in log and "Skipped damaged.dng: its image data" in log, log

    folder = dataset.find_build("blind", str(source.parent / "data"))
    reasons = {entry["name"]: entry["reason"] for entry in dataset.read_manifest(folder)["skipped"]}
    causes = {
        "noisy.dng": "noisy",
        "blurred.dng": "blurred",
        "damaged.dng": "truncated",
        "twin.dng": "copy",
        "coffee.jpg": "beside",
    }
    assert reasons.keys() == causes.keys() and all(cause in reasons[name] for name, cause in causes.items())
    assert str(source) not in (folder / dataset.MANIFEST).read_text()

    tile = dataset.dataset_source(str(folder), "", 84).read(0)
    assert fx.psnr(ops.camera_to_srgb(tile.pixels / 65535, tile.camera), fx.halved(SCENES["astronaut"])[:96, :96]) > 38
    (triple,) = dataset.read_triples(folder)
    assert fx.psnr(triple.target, fx.halved(SCENES["coffee"])) > 40
    assert fx.psnr(triple.reference, ops.develop(triple.mosaic, triple.camera)) > 50


def test_builds_repeat_and_never_go_stale(source):
    first = build(source)
    mosaic = next(dataset.read_triples(first)).mosaic
    assert build(source) == first
    other = build(source, test_size=512)
    np.testing.assert_array_equal(next(dataset.read_triples(other)).mosaic, mosaic)
    fx.write_dng(source / "chelsea.dng", fx.sensed(SCENES["chelsea"][::-1]))
    changed = build(source)
    assert len({first, other, changed}) == 3 and dataset.find_build("blind", str(source.parent / "data")) == changed
    with pytest.raises(InputError, match="its make is Testcam"):
        build(source, make="Canon")


@pytest.mark.parametrize("text", ["\ufeffCOFFEE.dng\r\n\r\n", '# test\n "C:\\raws\\coffee.DNG" ', "day 1/coffee"])
def test_lists_are_read_as_people_save_them(source, text):
    (source.parent / "test.txt").write_bytes(text.encode())
    assert [photo.split for photo in selection.list_photos(options(source))] == ["train", "train", "test"]


@pytest.mark.parametrize("data, cause", [(b"cofee", "match no file"), ("coffee".encode("utf-16"), "not UTF-8")])
def test_a_wrong_list_is_refused(source, data, cause):
    (source.parent / "test.txt").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        selection.list_photos(options(source))


def test_added_files_move_no_photograph_between_splits(tmp_path):
    def splits(count):
        for number in range(count):
            (tmp_path / f"{number}.dng").write_text(str(number))
        return {p.name: p.split for p in selection.list_photos(Options((str(tmp_path),), test_share=0.25))}

    few, many = splits(50), splits(200)
    assert few.items() <= many.items() and 30 < list(many.values()).count("test") < 70


def test_retouched_targets_are_registered_and_train(source, tmp_path):
    (tmp_path / "edits").mkdir()
    for name in ("astronaut", "coffee"):
        fx.save(tmp_path / "edits" / f"{name}.tif", fx.styled(SCENES[name])[8:, 12:-20])
    folder = build(source, "non_blind", targets=str(tmp_path / "edits"))
    assert dataset.read_manifest(folder)["skipped"][0]["reason"] == "it has no retouched target"
    (triple,) = dataset.read_triples(folder)
    shown, neutral = fx.halved(triple.target / 65535), np.asarray(ops.develop(triple.mosaic, triple.camera))
    assert fx.tone_psnr(triple.reference, shown) > fx.tone_psnr(neutral, shown) + 1
    for seed in range(4):
        scene = dataset.dataset_source(str(folder), "", 84).example(np.random.default_rng(seed), 84)
        neutral = np.asarray(ops.camera_to_srgb(scene.pixels / 65535, scene.camera))
        assert fx.psnr(scene.target, fx.styled(neutral)) > 35
        assert fx.tone_psnr(scene.target, ops.apply_look_to_image(neutral, scene.look)) > 36

    config = paper_config("srcnn", width=4)
    config.update(dataset="non_blind", data_dir=str(tmp_path / "data"), crop=32, steps=2, validation_size=1)
    assert train_and_evaluate(config, tmp_path / "run").training["config"]["conditions"] == "non_blind"


def test_tfds_can_give_the_source_as_its_manual_folder(source, tmp_path):
    builder = RawSr(config="non_blind", data_dir=tmp_path / "data")
    fx.save(source / "big.png", fx.scene(600, 600))
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=source))
    assert builder.as_data_source("train")[0]["linear"].shape == (576, 576, 3)


def test_tfds_opens_the_latest_build_by_its_plain_name(source, tmp_path):
    with pytest.raises(InputError, match="--source"):
        tfds.data_source("raw_sr/blind", data_dir=tmp_path / "data")
    for tile in (96, 80):
        build(source, tile=tile)
        opened = tfds.data_source("raw_sr/blind", split="train", data_dir=tmp_path / "data")
        assert copy.deepcopy(opened)[0]["linear"].shape == (tile, tile, 3)  # as a loader's worker gets it


def test_one_photograph_never_lands_in_both_splits(tmp_path):
    for name in ("all/IMG_5.jpg", "all/IMG_6.jpg", "test/img_5.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    photos = selection.list_photos(Options((str(tmp_path / "all"),), (str(tmp_path / "test"),)))
    assert [(p.name, p.split) for p in photos if not p.skipped] == [("img_5.png", "test"), ("IMG_6.jpg", "train")]


@pytest.mark.parametrize("blur, kept", [(0.7, True), (2, False)])
def test_default_screening_keeps_a_usual_lens_and_drops_missed_focus(tmp_path, blur, kept):
    for name, soft in (("a", blur), ("sharp", 0)):
        fx.write_dng(tmp_path / f"{name}.dng", fx.sensed(fx.scene(256, 384, soft=soft)))
    chosen = Options((str(tmp_path),), tile=96)
    assert bool(selection.screen(selection.list_photos(chosen), chosen)[0].skipped) != kept


def test_a_data_set_of_format_1_opens_and_is_evaluated(rawsr, tmp_path):
    assert dataset.dataset_source(str(STORED), "", 64).read(0).pixels.shape == (64, 64, 3)
    result = rawsr("evaluate", STORED, "--model", "bayes", "--model", "fast")
    scores = json.loads((tmp_path / "evaluation" / "scores.json").read_text())["models"]
    assert scores["fast"]["psnr"] > scores["bayes"]["psnr"] > scores["bicubic"]["psnr"] > 15
    assert f"{scores['fast']['psnr']:.2f}" in result.stdout and ops.CONVENTION in result.stdout
    assert (tmp_path / "evaluation" / "sheet.png").exists()


def test_real_raws_get_the_sheet_alone(source, rawsr, tmp_path):
    (source / "bad.dng").write_bytes(b"")
    result = rawsr("evaluate", source, "--model", "bayes")
    assert result.returncode == 1 and "bad.dng: the file is empty" in result.stderr
    assert [path.name for path in (tmp_path / "evaluation").iterdir()] == ["sheet.png"]


def test_ones_own_raws_fine_tune_the_shipped_recipe(source, tmp_path, capsys):
    build(source)
    config = own_camera.get_config()
    assert build_model(config.model, config.settings.to_dict()) == load_weights(config.start_from).model
    small = Path(__file__).parent.parent / "stored" / "run_1" / "weights.safetensors"  # which compiles quickly
    with config.unlocked():
        config.model, config.settings = "deepisp", ConfigDict({"width": 4, "depth": 1})
    config.update(
        start_from=str(small), data_dir=str(tmp_path / "data"), crop=32, steps=8, validation_size=2, batch_size=2
    )
    record = train_and_evaluate(config, tmp_path / "run").training
    first = float(capsys.readouterr().err.split("step 0: validation PSNR ")[1].split()[0])
    assert "tiles of the data set" in record["data"] and record["validation_psnr"] > first
