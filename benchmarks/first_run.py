"""What a newcomer does: `seqtab init` and then `seqtab run`, with no edit, on an empty store.

The run's memory is counted as in scale.py, over all its processes. Linux only.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import sets
from scale import measured


def initialise(folder: Path, project: Path) -> tuple[float, float]:
    """Seconds, and peak GB."""
    command = [Path(sys.executable).parent / "seqtab", "init", folder / "events.parquet"]
    for name in ("users", "labels"):
        if (file := folder / f"{name}.parquet").exists():
            command.append(f"--{name}={file}")
    if cutoff := sets.meta_of(folder)["cutoff"]:
        command.append(f"--as-of={cutoff}")
    began = time.monotonic()
    process = subprocess.Popen([*command, "-o", project], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`seqtab init` failed on {folder.name}.")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    options = sets.parser_for(__doc__).parse_args()
    sets.row("Set", "Labels", "init: seconds", "GB", "run: seconds", "GB")
    for folder in sets.chosen_sets(options):
        work = options.work.absolute() / f"{folder.name}-first"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        init = initialise(folder, work / "project.yaml")
        run = measured(work / "project.yaml", [])["whole run"]
        labels = len(sets.metrics_in(work / "runs/project")["labels"])
        cells = (
            cell for seconds, peak, *_ in (init, run) for cell in (round(seconds), f"{peak:.1f}")
        )
        sets.row(folder.name, labels, *cells)


if __name__ == "__main__":
    main()
