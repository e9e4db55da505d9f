"""How long the review page takes to show the next user after a verdict, in Chromium.

The generated log has 100,000 users. The least that a verdict could cost is a request for one of
the page's static files, which is timed in the same run.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import generated
import numpy as np
import sets
from playwright.sync_api import sync_playwright

VERDICTS, PORT = 100, 4311
# Both return milliseconds. The first waits until the next user has been drawn.
JUDGE = """async (verdict) => {
  const shown = () => document.querySelector("#user .id").textContent;
  const user = shown(), began = performance.now();
  document.getElementById(verdict).click();
  while (shown() === user) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""
FETCH = """async () => {
  const began = performance.now();
  await (await fetch("/page.css")).text();
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


def timed_verdicts() -> np.ndarray:
    """Return [verdicts, 2] seconds: until the next user is shown, and for the static file."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{PORT}/")
        page.wait_for_selector("#user .id")
        words = np.random.default_rng(0).choice(["bot", "human"], VERDICTS).tolist()
        return np.array([(page.evaluate(JUDGE, w), page.evaluate(FETCH)) for w in words]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark"))
    options = parser.parse_args()
    folder = options.work.absolute() / f"review-{options.users}"
    project = generated.write_project(folder, options.users * generated.MEAN_EVENTS)
    (folder / "verdicts.csv").unlink(missing_ok=True)
    settings = "--set=bots.verdicts=verdicts.csv"
    out = sets.seqtab("run", project, folder / "out", "--stage=bundle", settings)
    command = Path(sys.executable).parent / "seqtab"
    line = [command, "review", project, f"--out={out}", f"--port={PORT}", settings]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            next(text for text in server.stdout if "Ctrl-C" in text)
            ours, least = timed_verdicts().T
        finally:
            server.terminate()
    sets.row("Users", "Median seconds", "95th percentile", "Longest", "A static file", "Ratio")
    middle = np.median(ours), np.median(least)
    figures = middle[0], np.quantile(ours, 0.95), ours.max(), middle[1], middle[0] / middle[1]
    sets.row(options.users, *figures)


if __name__ == "__main__":
    main()
