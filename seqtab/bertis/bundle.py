"""The bundle stage: a network, its ranking and the training sequences, as one movable folder."""

import shutil
from pathlib import Path

import numpy as np

from seqtab.schemas.bertis_metrics import Evaluation
from seqtab.schemas.bertis_recipes import read_recipe
from seqtab.schemas.model_folder import SequenceModelFolder


def bundle(
    trained: Path, index: Path, vectors: np.ndarray, ranked: Path | None, evaluated: Path, out: Path
) -> None:
    """`vectors` are the embeddings of the sequences in `index`: the training split."""
    rankings = list(ranked.glob("*.safetensors")) if ranked else []
    # Only the rules search the suffix arrays, which are most of the index.
    kept = "" if rankings else "corpus"
    shutil.copytree(index / kept, out / "known" / kept, ignore=shutil.ignore_patterns("*.json"))
    np.save(out / "known" / "embeddings.npy", vectors.astype(np.float16))
    for file in (trained / "weights.safetensors", *rankings, *evaluated.glob("*.safetensors")):
        shutil.copyfile(file, out / file.name)
    probes = Evaluation.read(evaluated / "evaluation.json").categories.get("trained")
    SequenceModelFolder(
        recipe=read_recipe(trained / "recipe.json"),
        ranked=bool(rankings),
        probes=list(probes.each) if probes else [],
    ).write(out / "model.json")
