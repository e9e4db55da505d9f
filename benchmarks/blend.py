"""The predictions of each set's labels against LightGBM alone, on the set's own five folds."""

from statistics import mean

import sets

from seqtab.evaluate.intervals import difference
from seqtab.schemas.results.ads import BLEND_SCORES, BaselineResult, BlendResult


def main() -> None:
    options, leads = sets.parser_for(__doc__).parse_args(), []
    sets.row("Set, label", "Predictions", "LightGBM", "Difference")
    for folder in sets.chosen_sets(options):
        project = sets.saved(sets.project_for(folder), options.work / f"{folder.name}.yaml")
        with sets.pipeline_of(project) as pipeline:
            ours = BlendResult.read(pipeline._blend_labels().folder / BLEND_SCORES).labels
            theirs = BaselineResult.read(pipeline._baseline("trees").folder / "baseline.json")
        for label, trees in theirs.labels.items():
            lead = difference(ours[label], trees.score)
            leads.append(lead.value)
            figures = ours[label].value, trees.score.value, lead.shown("+.4f")
            sets.row(f"{folder.name}, {label}", *figures)
    sets.row("The mean", "", "", f"{mean(leads):+.4f}")


if __name__ == "__main__":
    main()
