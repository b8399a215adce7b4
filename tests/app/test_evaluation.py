import json
import subprocess
import sys

import fixtures as fx
import pytest
from typer.testing import CliRunner

from rawsr_jax import upscale_files
from rawsr_jax.app import cli


@pytest.fixture
def photos(tmp_path, monkeypatch):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    fx.save(tmp_path / "photos" / "a.png", fx.scene(200, 260))
    fx.save(tmp_path / "photos" / "more" / "a.png", fx.scene(200, 260, "coffee"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "photos"


def evaluate(*arguments):
    return CliRunner().invoke(cli.app, ["evaluate", "photos", "--model", "bayes", *arguments])


def test_photographs_are_captured_and_another_method_is_scored_on_the_same_cases(photos, tmp_path):
    first = evaluate("--save-cases", "--per-image")
    assert first.exit_code == 0 and "more/a.png: bayes" in first.stdout
    upscale_files("evaluation/cases/raws", "theirs", model="bayes", reference="none")
    (photos / "bad.png").write_bytes(b"junk")
    assert evaluate("--pictures", "theirs", "--pictures", "evaluation/cases/truth").exit_code == 1
    scores = json.loads((tmp_path / "evaluation" / "scores.json").read_text())["models"]
    assert scores["evaluation/cases/truth/"]["psnr"] > 80 and scores["bayes"]["psnr"] > scores["bicubic"]["psnr"]
    for ours, theirs in zip(scores["bayes"]["images"], scores["theirs/"]["images"], strict=True):
        assert ours["psnr"] == pytest.approx(theirs["psnr"], abs=0.05)


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--conditions", "night"], 2, "one of blind"),
        (["--pictures", "photos/more"], 1, "one picture for the case a.png"),
        (["--model", "fast_linear"], 1, "another sensor"),
    ],
)
def test_what_cannot_be_scored_is_named(photos, capsys, arguments, status, cause):
    result = evaluate(*arguments)
    assert result.exit_code == status and cause in result.stderr + capsys.readouterr().err


def test_the_manuals_scoring_tool_runs_on_any_folder(photos, root):
    command = [sys.executable, "-m", "benchmarks.quality.score", photos, "--tracks", "noisy", "--", "--model", "bayes"]
    track, ours, bicubic = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.split()[
        3:
    ]
    assert track == "noisy" and float(ours) > float(bicubic) + 0.5
