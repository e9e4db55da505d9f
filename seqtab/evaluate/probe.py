"""The probe stage: measure how well a linear model predicts each label from the embeddings."""

from pathlib import Path

import numpy as np
from scipy.special import logit

from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.labels import Label, read_labels
from seqtab.data.prepare.samples import sample_of, true_shares
from seqtab.data.tables import Tables
from seqtab.evaluate.folds import cross_validate
from seqtab.evaluate.linear import Linear, fit_linear, linear_predictor, save_probes
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.results.ads import ProbeResult


def probe(
    embeddings: Path,
    arrays: Path,
    tables: Tables,
    few: bool,
    out: Path,
    samples: Path | None = None,
) -> None:
    """Cross-validate a probe for each label, and save one that is fitted on all labelled users."""
    ids, rows, _ = sample_of(arrays, samples)
    vectors, shares = read_embeddings(embeddings, rows), true_shares(samples)
    labels = read_labels(ids, tables.labels, tables.outcomes)
    results = {}
    for index, (name, label) in enumerate(labels.items()):
        results[name], predictions = cross_validate(linear_predictor, vectors, label, few)
        np.save(out / f"predictions-{index}.npy", predictions)

    def fit_final(task: tuple[Label, int]) -> Linear:
        label, output = task
        y = label.targets[:, output]
        weights, bias = fit_linear(vectors[label.rows], y, label.numeric, label.users)
        # A sample holds more of a rare class, so correct the bias to the class's true share.
        share = shares.get(label.outputs[output])
        return Linear(weights, bias + logit(share) - logit(y.mean()) if share else bias)

    tasks = [(label, i) for label in labels.values() for i in range(len(label.outputs))]
    save_probes(in_threads(fit_final, tasks, vectors.nbytes), out)
    outputs, kinds = [label.outputs[i] for label, i in tasks], [label.kind for label, _ in tasks]
    ProbeResult(labels=results, outputs=outputs, kinds=kinds).write(out / "probe.json")
