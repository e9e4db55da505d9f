"""The bundle stage: a network, its ranking and the training sequences, as one movable folder."""

import shutil
from pathlib import Path

import numpy as np

from seqtab.data.integrity import hashes_in
from seqtab.schemas.bertis_recipes import read_recipe
from seqtab.schemas.model_folder import SequenceModelFolder
from seqtab.schemas.results.bertis import Evaluation


def bundle(
    trained: Path,
    index: Path,
    vectors: np.ndarray,
    ranked: Path | None,
    evaluated: Path | None,
    out: Path,
) -> None:
    """`vectors` are the embeddings of the sequences in `index`: the training split."""
    rankings = list(ranked.glob("*.safetensors")) if ranked else []
    # Only the rules search the suffix arrays, which are most of the index.
    kept = "" if rankings else "corpus"
    shutil.copytree(index / kept, out / "known" / kept, ignore=shutil.ignore_patterns("*.json"))
    np.save(out / "known" / "embeddings.npy", vectors.astype(np.float16))
    files, probes = [trained / "weights.safetensors", *rankings], None
    if evaluated:
        files += evaluated.glob("*.safetensors")
        probes = Evaluation.read(evaluated / "evaluation.json").categories.get("trained")
    for file in files:
        shutil.copyfile(file, out / file.name)
    SequenceModelFolder(
        files=hashes_in(out),
        recipe=read_recipe(trained / "recipe.json"),
        ranked=bool(rankings),
        probes=list(probes.each) if probes else [],
    ).write(out / "model.json")
