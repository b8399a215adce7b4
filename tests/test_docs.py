"""The manual's examples run as written."""

import re
import shlex

import fixtures as fx
import pytest
from typer.testing import CliRunner

from rawsr_jax import ops
from rawsr_jax.app import cli
from rawsr_jax.models import registry


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    scene = fx.scene(384, 512)
    fx.write_dng(tmp_path / "card" / "IMG_0001.dng", fx.captured(scene), preview=fx.styled(fx.halved(scene)))
    fx.save(tmp_path / "edit.tif", fx.halved(scene) ** 1.2)
    monkeypatch.chdir(tmp_path)


def blocks(root, page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (root / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["photographers.md", "interpolation.md"])
def test_commands(root, tmp_path, page):
    for line in "".join(blocks(root, page, "sh")).splitlines():
        before = set(tmp_path.rglob("*.*"))
        assert CliRunner().invoke(cli.app, shlex.split(line)[1:]).exit_code == 0, line
        assert set(tmp_path.rglob("*.*")) > before, line


@pytest.mark.parametrize("page", ["python.md", "training.md"])
def test_python(root, page, monkeypatch):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    monkeypatch.setitem(ops.CONDITIONS, "tripod", ())
    exec("\n".join(blocks(root, page, "python")), {"__name__": __name__})  # the examples hold the assertions


def test_the_faq_quotes_real_messages(root):
    source = "".join(path.read_text() for path in (root / "rawsr_jax").rglob("*.py"))
    headings = re.findall(r"^### .*", (root / "docs" / "photographers.md").read_text(), re.MULTILINE)
    quoted = [re.sub(r" \d+ MP", "", quote) for heading in headings for quote in re.findall(r'"(.*?)"', heading)]
    assert len(quoted) > 8 and [quote for quote in quoted if quote not in source] == []


def test_links_lead_somewhere(root):
    for page in [root / "README.md", *(root / "docs").glob("*.md")]:
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name
