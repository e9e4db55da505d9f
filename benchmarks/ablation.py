"""The default recipe without each of its parts: one sweep for each set."""

from statistics import mean
from typing import get_args

import sets

from seqtab.schemas.recipes import Part

SEARCH, CONFIRM = slice(0, 3), slice(3, 5)


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--steps", type=int, help="default: the recipe's")
    options = parser.parse_args()
    parts = ["", *get_args(Part)]
    arguments = [f"--vary=recipe.without=[{', '.join(f'[{part}]' for part in parts)}]"]
    arguments += [f"--set=train.steps={options.steps}"] if options.steps else []
    sets.row("Folds 0 to 2 / 3 and 4", "Whole", *(f"Without {part}" for part in parts[1:]))
    for folder in sets.chosen_sets(options):
        project = sets.saved(sets.project_for(folder), options.work / f"{folder.name}.yaml")
        out = sets.seqtab("sweep", project, options.work / f"{folder.name}-ablation", *arguments)
        whole, *others = (trial["scores"]["by_fold"] for trial in sets.metrics_in(out)["trials"])
        for title, folds in whole.items():
            base = [mean(folds[SEARCH]), mean(folds[CONFIRM])]
            changes = (
                f"{mean(own[title][SEARCH]) - base[0]:+.4f} / "
                f"{mean(own[title][CONFIRM]) - base[1]:+.4f}"
                for own in others
            )
            sets.row(f"{folder.name}, {title}", f"{base[0]:.4f} / {base[1]:.4f}", *changes)


if __name__ == "__main__":
    main()
