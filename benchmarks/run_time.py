"""Times a default run beside the same run of an earlier commit, and beside `by_hand.py`.

Every run starts with an empty store. The commits take turns, so that a machine whose speed drifts
treats both alike. The time to embeddings is that of `--stage export`.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import sets

HERE = Path(__file__).absolute().parent
STAGES = {"Files to embeddings": "export", "The whole run": "report"}
SEQTAB = [sys.executable, "-P", "-c", "from seqtab.cli import main; raise SystemExit(main())"]


def check_out(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def seconds_of(command: list[str | Path], **environment: str) -> float:
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | environment)
    return time.monotonic() - began


def time_run(source: Path, project: Path, stage: str) -> float:
    with tempfile.TemporaryDirectory() as work:
        command = [*SEQTAB, "run", project, f"--stage={stage}", f"--out={work}/out"]
        return seconds_of(command, PYTHONPATH=str(source), SEQTAB_STORE=f"{work}/store")


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--against", default="b74a870", help="default: the first release")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sources = check_out(options.against, Path(name)), HERE.parent
        sets.row("Set", "Seconds", options.against, "Now", "Ratio")
        for folder in sets.chosen_sets(options):
            project = sets.saved(sets.project_for(folder), options.work / f"{folder.name}.yaml")
            for source in sources:  # untimed, so that Python has compiled the modules
                time_run(source, project, "ingest")
            for title, stage in STAGES.items():
                before, now = (time_run(source, project, stage) for source in sources)
                sets.row(folder.name, title, round(before), round(now), f"{now / before:.2f}")
            by_hand = seconds_of([sys.executable, HERE / "by_hand.py", folder])
            sets.row(folder.name, "Polars and LightGBM by hand", "", round(by_hand), "")


if __name__ == "__main__":
    main()
