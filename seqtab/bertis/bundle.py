"""The bundle stage, which gathers all that a trained model needs into one movable folder."""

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
    """Write the model folder. `vectors` are the embeddings of the sequences in `index`."""
    rankings = list(ranked.glob("*.safetensors")) if ranked else []
    # The suffix arrays are most of the index, and only a model with a ranking searches them.
    subfolder = "" if rankings else "corpus"
    no_json = shutil.ignore_patterns("*.json")
    shutil.copytree(index / subfolder, out / "known" / subfolder, ignore=no_json)
    np.save(out / "known" / "embeddings.npy", vectors.astype(np.float16))
    files = [trained / "weights.safetensors", *rankings]
    probes = None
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
