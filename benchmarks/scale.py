"""The whole ads flow on generated logs of several sizes: each stage's time, memory and disk.

Memory is that of all the run's processes, its Prefect server too, without mapped files. Linux only.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from generated import write_project
from sets import row


def memory_of(process: psutil.Process) -> int:
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(OSError):
            status = Path(f"/proc/{each.pid}/status").read_text()
            total += sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", status)))
    return 1024 * total


def measured(project: Path, arguments: list[str]) -> dict[str, tuple[float, float, float]]:
    """Seconds, peak GB of memory and peak GB of disk, by stage."""
    shutil.rmtree(project.parent / ".seqtab", ignore_errors=True)
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PREFECT_API_URL", "SEQTAB_STORE")
    }
    command = [Path(sys.executable).parent / "seqtab", "run", project, *arguments]
    samples, stages, free = [(0, 0)], {}, shutil.disk_usage(project).free
    run = psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while True:
                samples.append((memory_of(run), free - shutil.disk_usage(project).free))
                time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
    began, seen = time.monotonic(), 0
    for line in run.stdout:
        if done := re.match(r"(\w+ +\S*) +Completed in ([\d.]+) s", line):
            peaks = [max(each) / 1e9 for each in zip(*samples[seen:], strict=True)]
            name, seen = " ".join(done[1].split()), len(samples) - 1
            stages[name] = (float(done[2]), *peaks)
            print(name, stages[name], file=sys.stderr, flush=True)
    if run.wait():
        sys.exit("The run failed.")
    peaks = [max(each) / 1e9 for each in zip(*samples, strict=True)]
    return stages | {"whole run": (time.monotonic() - began, *peaks)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[10, 100], help="of events")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--work", type=Path, default=Path("runs/scale"))
    options = parser.parse_args()
    arguments, runs = [f"--set={each}" for each in options.set], {}
    for millions in options.millions:
        project = write_project(options.work / f"{millions:g}", round(millions * 1e6))
        runs[millions] = measured(project, arguments)
    row("Stage", *(f"{m:g}M: {what}" for m in runs for what in ("s", "GB", "GB of disk")))
    first, *_, last = *runs.values(), runs[options.millions[-1]]
    for stage in first:
        row(stage, *(f"{figure:.1f}" for run in runs.values() for figure in run[stage]))
    peaks = {f"{m:g}M": run["whole run"][1] for m, run in runs.items()}
    print(
        json.dumps({"peak_gb": peaks, "time_ratio": last["whole run"][0] / first["whole run"][0]})
    )


if __name__ == "__main__":
    main()
