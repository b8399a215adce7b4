import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import fixtures as fx
import numpy as np
import pytest
import tifffile
from PIL import Image

from rawsr_jax import upscale_files
from rawsr_jax.io import writers
from rawsr_jax.io.files import whole_or_absent
from rawsr_jax.pipeline.tile_program import restore_tile
from rawsr_jax.runtime import cache

RAWSR = Path(sys.executable).with_name("rawsr")
VALUES = fx.captured(fx.scene())


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def run(*arguments, **options):
    return upscale_files(*arguments, model="bayes", **options)


@pytest.fixture
def raw(tmp_path):
    return fx.write_dng(tmp_path / "card" / "a.dng", VALUES)


def test_a_whole_card(raw, rawsr, tmp_path):
    card = raw.parent
    fx.write_dng(card / "100" / "a.DNG", VALUES[::-1])
    shutil.copy(raw, card / "100" / "a.nef")
    for junk in ("._a.dng", "clip.mov", "notes.txt", "bad [b].cr2"):
        (card / junk).write_bytes(b"junk" * 999)
    fx.save(card / "a.jpg", fx.halved(fx.scene()))
    run(raw, format="dng")

    first = rawsr("upscale", "card", "-o", "out", "--model", "bayes")
    assert names(tmp_path / "out") == ["100/a_DNG_2x.tif", "100/a_nef_2x.tif", "a_2x.tif"]
    lines = first.stderr.splitlines()
    assert (first.returncode, first.stdout, len(lines), lines[-1]) == (1, "", 5, "3 done, 0 skipped, 1 failed")
    assert lines[3].startswith("error: card/bad [b].cr2: LibRaw does not know it")
    assert [o.status for o in run(card, tmp_path / "out")] == ["skipped"] * 3 + ["failed"]


def test_a_result_of_other_settings_or_sources_is_kept_until_overwrite(raw):
    result = run(raw)[0].destination
    before = result.read_bytes()
    assert str(raw.parent).encode() not in before
    assert "--overwrite" in run(raw, color_space="p3")[0].message
    fx.save(raw.with_suffix(".jpg"), fx.styled(fx.halved(fx.scene())))
    assert "--overwrite" in run(raw)[0].message and result.read_bytes() == before
    assert run(raw, overwrite=True)[0].status == "done" and result.read_bytes() != before


@pytest.mark.parametrize("format", ["jpeg", "png", "dng"])
def test_every_format_is_skipped_when_done(raw, format):
    assert [run(raw.parent, format=format, strip_metadata=True)[0].status for _ in range(2)] == ["done", "skipped"]


@pytest.mark.parametrize(
    "name, options", [("a.dng", {}), ("a.jpg", {}), ("a.jpg", {"reference": "none"}), ("link.dng", {})]
)
def test_an_input_is_never_overwritten(raw, name, options):
    fx.save(raw.with_suffix(".jpg"), fx.halved(fx.scene()))
    os.link(raw, raw.with_name("link.dng"))
    before = raw.with_name(name).read_bytes()
    assert "never overwritten" in run(raw, raw.with_name(name), overwrite=True, **options)[0].message
    assert raw.with_name(name).read_bytes() == before


def test_one_name_in_two_named_folders_gives_two_results(tmp_path):
    inputs = [fx.write_dng(tmp_path / day / "a.dng", VALUES).parent for day in ("mon", "tue")]
    run(inputs, tmp_path / "out")
    assert names(tmp_path / "out") == ["mon/a_2x.tif", "tue/a_2x.tif"]


@pytest.mark.parametrize(
    "files",
    [
        ["a.dng", "a.DNG", "a_dng.dng", "A.dng"],
        ["n" * 251 + ".dng", "n" * 250 + "m.dng", "é" * 125 + ".dng"],
        [os.fsdecode(b"\xe9t\xe9.dng")],
    ],
    ids=["alike", "long", "Latin-1"],
)
def test_every_raw_gets_a_result_of_its_own_under_any_name(raw, tmp_path, files):
    (tmp_path / "odd").mkdir()
    for name in files:
        shutil.copy(raw, tmp_path / "odd" / name)
    assert [outcome.status for outcome in run(tmp_path / "odd", tmp_path / "out")] == ["done"] * len(files)
    assert len({name.casefold() for name in names(tmp_path / "out")}) == len(files)


def test_a_linked_folder_is_followed_once_and_an_unreadable_one_is_named(raw, tmp_path, monkeypatch):
    fx.write_dng(tmp_path / "far" / "b.dng", VALUES)
    for link, target in (("linked", "../far"), ("twice", "../far"), ("loop", "."), ("itself.dng", "itself.dng")):
        (raw.parent / link).symlink_to(target)
    (raw.parent / "locked").mkdir()

    def guarded(listing):  # permissions do not hold for the root user
        def list_folder(path):
            if str(path).endswith("locked"):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return listing(path)

        return list_folder

    with monkeypatch.context() as patch:
        for name in ("scandir", "listdir"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        failed = {o.source.name: o.message for o in run(raw.parent, tmp_path / "out") if o.status == "failed"}
    assert names(tmp_path / "out") == ["a_2x.tif", "linked/b_2x.tif"]
    assert failed == {"locked": "Permission denied", "itself.dng": os.strerror(errno.ELOOP)}


def test_two_writers_of_one_result_both_finish(tmp_path):
    with whole_or_absent(tmp_path / "a.tif") as first:
        first.write_text("first")
        with whole_or_absent(tmp_path / "a.tif") as second:
            second.write_text("second")
    assert names(tmp_path) == ["a.tif"] and (tmp_path / "a.tif").read_text() == "first"


def test_the_cache_loses_its_oldest_files_when_it_is_full(tmp_path, monkeypatch):
    for age in range(4):
        (tmp_path / str(age)).write_bytes(bytes(100))
        os.utime(tmp_path / str(age), (1000 - age,) * 2)
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    cache.prune(tmp_path, "*")
    assert names(tmp_path) == ["0", "1"]


def test_one_compilation_serves_all_sizes_orders_and_orientations(tmp_path):
    for number, (order, cell) in enumerate(fx.CELLS.items()):
        fx.write_dng(tmp_path / f"{order}.dng", VALUES[number * 7 :, number:], cell, orientation=1 + 2 * number)
    restore_tile.programs.cache_clear()
    assert {outcome.status for outcome in run(tmp_path)} == {"done"}
    assert restore_tile.programs.cache_info().misses == 1


def test_a_second_run_compiles_nothing_and_a_damaged_cache_is_rebuilt(rawsr, raw):
    folder = raw.with_name("cache")
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(folder)}
    del environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"]
    assert rawsr("upscale", raw, env=environment).returncode == 0
    kept = names(folder)
    assert rawsr("upscale", raw, "--overwrite", env=environment).returncode == 0
    assert names(folder) == kept and any(name.startswith("jit") for name in kept)
    for name in kept:
        os.truncate(folder / name, 100)
    assert rawsr("upscale", raw, "--overwrite", "--quiet", env=environment).stderr == ""
    assert names(folder) == kept and all((folder / name).stat().st_size > 100 for name in kept)


def test_crop_and_compare_have_names_of_their_own(raw):
    assert run(raw, crop=(10, 20, 100, 70), compare=True)[0].status == "done"
    assert names(raw.parent) == ["a.dng", "a_2x_crop_10_20_100_70.tif", "a_2x_crop_10_20_100_70_tiff_compare.png"]
    sheet, result = (
        np.asarray(Image.open(raw.with_name(names(raw.parent)[2]))),
        tifffile.imread(raw.with_name(names(raw.parent)[1])),
    )
    assert 25 < fx.psnr(sheet[-140:, :200], result) < 45 and fx.psnr(sheet[-140:, -200:], result) > 55


def test_too_little_space_stops_the_batch_before_writing(raw, monkeypatch):
    shutil.copy(raw, raw.with_name("b.dng"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 1000))
    assert [outcome.status for outcome in run(raw.parent)] == ["failed", "not started"]
    assert names(raw.parent) == ["a.dng", "b.dng"]


def test_a_disk_that_fills_while_writing_leaves_nothing(raw, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writers.os, "fsync", full)
    assert run(raw)[0].message == "No space left on device" and names(raw.parent) == ["a.dng"]


def test_a_write_that_the_system_refuses_gets_one_line(raw):
    command = ["sh", "-c", 'ulimit -f 20; exec "$@"', "sh", RAWSR, "upscale", raw, "--model", "bayes"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and names(raw.parent) == ["a.dng"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_leaves_no_result_and_the_next_run_tidies_up(tmp_path, number):
    raw = fx.write_dng(tmp_path / "a.dng", np.tile(VALUES, (20, 12, 1)))
    before = raw.read_bytes()
    process = subprocess.Popen([RAWSR, "upscale", raw], stderr=subprocess.PIPE)
    while not any(tmp_path.glob(".*.part")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1] and process.returncode in (-9, 130)
    assert not (tmp_path / "a_2x.tif").exists() and raw.read_bytes() == before
    assert run(raw)[0].status == "done" and names(tmp_path) == ["a.dng", "a_2x.tif"]


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"strength": 2.1}, "from 0 to 2"),
        ({"denoise": float("nan")}, "from 0 to 1"),
        ({"scale": 0}, "from 0.25 to 4"),
        ({"scale": 1, "long_edge": 100}, "not both"),
        ({"format": "jpeg", "depth": 16}, "depth of 16"),
        ({"quality": 80}, "only a JPEG"),
        ({"distortion": "off"}, "auto, keep"),
        ({"crop": (0, 0, 0, 5)}, "X,Y,W,H"),
        ({"output": "a.gif"}, "cannot write .gif"),
        ({"output": "a.png", "format": "tiff"}, "contradicts"),
        ({"format": "dng", "color_space": "p3"}, "no colour space"),
        ({"reference": "missing.jpg"}, "no file missing.jpg"),
    ],
)
def test_wrong_options_are_refused(raw, options, cause):
    with pytest.raises(ValueError, match=cause):
        run(raw, **options)


def test_exit_statuses(raw, rawsr, tmp_path):
    assert rawsr("upscale", raw, "--crop", "1,2").returncode == 2
    (tmp_path / "empty").mkdir()
    missing = rawsr("upscale", "nothing.cr2", "empty")
    assert (
        missing.returncode == 1
        and "nothing.cr2: No such file" in missing.stderr
        and "empty: this folder" in missing.stderr
    )
    quiet = rawsr("upscale", raw, "-q", "-o", "b.jpg")
    assert (quiet.returncode, quiet.stderr, Image.open(tmp_path / "b.jpg").size) == (0, "", (256, 192))


def test_the_demo_shows_a_gain(rawsr, tmp_path):
    result = rawsr("demo")
    before, after = (float(line.split(": ")[1].split()[0]) for line in result.stderr.splitlines() if " dB" in line)
    assert after > before + 2 and Image.open(tmp_path / "rawsr-demo" / "rawsr_demo_compare.png").width > 1100


@pytest.mark.parametrize(
    "module, absent",
    [
        ("app.start", "typer rich numpy"),
        ("app.cli", "jax numpy"),
        ("app.upscaling", "optax orbax tensorflow_datasets tfds_builder"),
        ("main", "rawpy tensorflow_datasets"),
    ],
)
def test_imports_stay_apart(module, absent):
    code = f"import sys, rawsr_jax.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(absent.split()) & set(loaded)
