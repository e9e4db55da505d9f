"""The probe stage: how well a linear model reads each label from the embeddings."""

from pathlib import Path

import numpy as np

from seqtab.data.ids import text_ids
from seqtab.data.labels import read_labels
from seqtab.data.outputs import read_embeddings
from seqtab.data.tables import Tables
from seqtab.evaluate.folds import cross_validate
from seqtab.evaluate.linear import fit_linear, linear_predictor, save_probes
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.ads_metrics import ProbeResult


def probe(embeddings: Path, arrays: Path, tables: Tables, few: bool, out: Path) -> None:
    """`few` adds the scores with few labels."""
    vectors, results = read_embeddings(embeddings), {}
    labels = read_labels(text_ids(arrays), tables.labels, tables.outcomes)
    for index, (name, label) in enumerate(labels.items()):
        results[name], predictions = cross_validate(linear_predictor, vectors, label, few)
        np.save(out / f"predictions-{index}.npy", predictions)
    tasks = [(label, y) for label in labels.values() for y in label.targets.T]
    save_probes(
        in_threads(lambda t: fit_linear(vectors[t[0].rows], t[1], t[0].numeric), tasks), out
    )
    outputs = [output for label in labels.values() for output in label.outputs]
    kinds = [label.kind for label, _ in tasks]
    ProbeResult(labels=results, outputs=outputs, kinds=kinds).write(out / "probe.json")
