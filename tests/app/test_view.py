import base64
import http.client
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import fixtures as fx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from rawsr_jax.app import cli
from rawsr_jax.app.view.card import Card
from rawsr_jax.app.view.server import Viewer

SCENE = fx.scene(768, 1024)
MARKUP = "a <img src=x onerror=alert(1)> & 'b'.dng"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


@pytest.fixture
def card(tmp_path):
    fx.write_dng(tmp_path / "card" / MARKUP, fx.captured(SCENE), preview=fx.styled(fx.halved(SCENE)))
    (tmp_path / "card" / "bad.cr2").write_bytes(b"junk" * 999)
    fx.write_dng(tmp_path / "card" / "sub" / os.fsdecode(b"\xe9.dng"), fx.captured(SCENE[:192, :256]))
    return tmp_path / "card"


@pytest.fixture
def url(card, tmp_path):
    viewer = Viewer(Card(card, tmp_path / "out", "fast"))
    thread = threading.Thread(target=viewer.serve)
    thread.start()
    yield viewer.url
    viewer.server.should_exit = True
    thread.join()


def ask(url, method="GET", **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(method, f"{parts.path}?{parts.query}", headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_it_answers_only_its_own_page_and_reads_only_what_it_was_given(url):
    assert url.startswith("http://127.0.0.1:") and ask(url)[0] == ask(f"{url}files")[0] == 200
    assert ask(f"{url}files", Host="example.test")[0] == 403
    for other in (f"{url[:-5]}/files", f"http://{urlsplit(url).netloc}/"):
        assert ask(other)[0] == 403
    assert ask(f"{url}../server.py")[0] == 404 and ask(f"{url}export?file=0")[0] != 200
    for query in ("file=3", "file=-1", "file=a.dng", "file=0&exposure=nan", "file=0&distortion=x"):
        status, body = ask(f"{url}whole?{query}")
        assert status == 400 and "unexpected" not in json.loads(body)["error"]
    assert "reference" not in json.loads(ask(f"{url}commands?file=0&reference=a.jpg&model=b")[1])["one"]


def test_a_stopped_export_leaves_only_whole_results(url, card, tmp_path):
    fx.write_dng(card / MARKUP, np.tile(fx.captured(SCENE), (5, 4, 1)))
    assert json.loads(ask(f"{url}export?file=0&all=1", "POST")[1])["running"]
    assert "running already" in json.loads(ask(f"{url}export?file=0", "POST")[1])["error"]
    while not json.loads(ask(f"{url}progress")[1])["share"]:
        time.sleep(0.01)
    while (status := json.loads(ask(f"{url}stop", "POST")[1]))["running"]:
        time.sleep(0.01)
    assert status["stopped"] and not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


def test_the_command_prints_its_address_and_ends_on_ctrl_c(card, rawsr):
    command = [Path(sys.executable).with_name("rawsr"), "view", card / MARKUP, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert json.loads(ask(process.stdout.readline().strip() + "files")[1]) == [MARKUP]
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 0
    assert CliRunner().invoke(cli.app, ["view", str(card / "none")]).exit_code == 1


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_in_a_browser(url, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 800, "height": 500})
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        expect.set_options(timeout=120_000)

        def shown():
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")
            data = base64.b64decode(page.evaluate("detail.toDataURL().split(',')[1]"))
            return np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).astype(int)

        page.goto(url)
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert page.locator("img").count() == 0
        first = shown()
        page.get_by_label("Strength").fill("0.5")
        page.get_by_label("Denoise").fill("0.4")
        page.get_by_label("Format").select_option("png")
        changed, split = shown(), round(first.shape[1] * 0.4)
        assert (changed == first)[:, :split].all() and fx.psnr(changed[:, split:] / 255, first[:, split:] / 255) < 50

        page.get_by_role("button", name="Export this").click()
        expect(page.locator("#log")).to_contain_text("look from the embedded preview")
        (result,) = (tmp_path / "out").glob("*.png")
        exported, written = np.asarray(Image.open(result)).astype(int), result.read_bytes()
        result.unlink()
        assert CliRunner().invoke(cli.app, shlex.split(page.locator("#command-one").inner_text())[1:]).exit_code == 0
        assert result.read_bytes() == written

        def shows(top, left):
            pixels = shown()
            errors = np.abs(pixels - exported[top : top + len(pixels), left : left + pixels.shape[1]])
            return np.quantile(errors, 0.999) <= 1 and errors.max() <= 4  # an 8-bit layer's rounding can tip

        page.locator("#divider").fill("0")
        page.locator("#map").click(position={"x": 2, "y": 2})
        assert shows(0, 0)
        page.mouse.move(300, 200)
        page.mouse.down()
        page.mouse.move(200, 150, steps=4)
        page.mouse.up()
        assert shows(50, 100)
        page.keyboard.press("ArrowRight")
        assert shows(50, 100 + first.shape[1] // 5)

        page.keyboard.press("PageDown")
        expect(page.locator("#message")).to_contain_text("LibRaw does not know it")
        page.get_by_role("button", name="Export all").click()
        expect(page.locator("#log li")).to_have_count(3)
        assert len(list((tmp_path / "out" / "sub").glob("*.png"))) == 1
        assert not errors and all(request.startswith(url) for request in requests)
