"""How long seqtab takes to reach, on every label, the AUC that CoLES has after 30 minutes.

The time is that of a whole `seqtab run` to the embeddings, on an empty store. Give both the same
cores, as with `OMP_NUM_THREADS=1 taskset -c 0`.
"""

import os
import tempfile
import time

import sets
from embeddings import score_others, train_coles

MINUTES, STEPS = 30, (100, 300, 1000)


def main() -> None:
    options = sets.parser_for(__doc__).parse_args()
    sets.row("Set", "Steps", "Seconds", "Of CoLES's time", "AUC: seqtab / CoLES")
    for folder in sets.chosen_sets(options):
        project = sets.saved(sets.project_for(folder), options.work / f"{folder.name}.yaml")
        theirs = score_others(train_coles(folder, options.work, MINUTES), project, False)
        for steps in STEPS:
            with tempfile.TemporaryDirectory() as store:
                os.environ["SEQTAB_STORE"], began = store, time.monotonic()
                arguments = ("--stage=export", f"--set=train.steps={steps}")
                out = sets.seqtab("run", project, options.work / f"{folder.name}-quick", *arguments)
                seconds = time.monotonic() - began
            ours = score_others(out / "seqtab/embeddings.parquet", project, False)
            both = ", ".join(f"{ours[label]:.4f} / {auc:.4f}" for label, auc in theirs.items())
            sets.row(folder.name, steps, round(seconds), seconds / 60 / MINUTES, both)
            if all(ours[label] >= auc for label, auc in theirs.items()):
                break


if __name__ == "__main__":
    main()
