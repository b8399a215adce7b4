"""Time `rawsr view` in Chromium, from an action to its pixels: python -m benchmarks.page RAW [SCREENSHOT.png]"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright


def main(raw: Path, screenshot: str | None = None) -> None:
    """Print the seconds as JSON. The card is three links to the raw, so that choosing one opens it anew."""
    with tempfile.TemporaryDirectory() as card, sync_playwright() as playwright:
        for number in range(1, 4):
            Path(card, f"IMG_000{number}{raw.suffix}").symlink_to(raw.absolute())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})

        def timed(action: Callable[[], object]) -> float:
            page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
            start = time.perf_counter()
            with page.expect_request_finished(lambda r: "/detail" in r.url and "before" not in r.url, timeout=120_000):
                action()
            return time.perf_counter() - start

        start = time.perf_counter()
        command = [str(Path(sys.executable).with_name("rawsr")), "view", card, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                with page.expect_request_finished(lambda request: "/detail" in request.url, timeout=120_000):
                    page.goto(server.stdout.readline().strip())
                found = {"From the command to the first view": time.perf_counter() - start}
                found["Choosing another raw"] = timed(lambda: page.keyboard.press("n"))
                keys = ["ArrowRight", "ArrowDown", "ArrowLeft", "ArrowUp"] * 2
                found["A move"] = statistics.median(timed(lambda key=key: page.keyboard.press(key)) for key in keys)  # type: ignore[misc]
                for name in ("Strength", "Denoise", "Exposure"):
                    page.get_by_label(name).focus()
                    found[name] = statistics.median(timed(lambda: page.keyboard.press("ArrowLeft")) for _ in range(3))
                if screenshot:
                    page.wait_for_selector("body[aria-busy=false]")
                    page.screenshot(path=screenshot)
            finally:
                server.terminate()
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
