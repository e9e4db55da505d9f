"""The probe stage: how well a linear classifier reads each label from the embeddings."""

from pathlib import Path

import numpy as np

from seqtab.data.ids import text_ids
from seqtab.data.outputs import read_embeddings
from seqtab.data.scans import aligned
from seqtab.data.tables import aliases, info_of
from seqtab.evaluate.linear import cross_validate, save_probes, stratified_folds
from seqtab.schemas.ads_metrics import LabelResult, ProbeResult


def probe(embeddings: Path, arrays: Path, labels: Path, out: Path) -> None:
    vectors, table = read_embeddings(embeddings), aligned(text_ids(arrays), labels)
    names, results, fitted = info_of(labels).features, {}, []
    for name, alias in zip(names, aliases(names), strict=True):
        known = table[alias].is_not_null()
        rows = table.filter(known)
        x, y = vectors[known.to_numpy()], rows[alias].to_numpy().astype(np.int64)
        folds = rows["fold"].rank("dense").to_numpy() if "fold" in rows else stratified_folds(y)
        auc, classifier = cross_validate(x, y, folds)
        results[name] = LabelResult(
            auc=auc,
            users=len(y),
            positives=int(y.sum()),
            folds=len(np.unique(folds)),
        )
        fitted.append(classifier)
    ProbeResult(labels=results).write(out / "probe.json")
    save_probes(fitted, out)
