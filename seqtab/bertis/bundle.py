"""The bundle stage, which gathers all that a trained model needs into one movable folder."""

import shutil
from pathlib import Path

import numpy as np

from seqtab.bertis.answering.reasoner import CATALOGUE, GUIDE
from seqtab.bertis.answering.solver import MIXTURE, RANKING, RULES_RANKING
from seqtab.bertis.corpus import Corpus
from seqtab.bertis.read.names import load_names, save_names
from seqtab.data.integrity import hashes_in
from seqtab.schemas.bertis_recipes import read_recipe
from seqtab.schemas.model_folder import SequenceModelFolder
from seqtab.schemas.results.bertis import Evaluation


def bundle(
    trained: Path,
    index: Path,
    guided: Path,
    names: Path | None,
    vectors: np.ndarray,
    ranked: Path | None,
    evaluated: Path | None,
    out: Path,
) -> None:
    """Write the model folder. `vectors` are the embeddings of the sequences in `index`."""
    ranked = ranked if ranked and (ranked / RANKING).exists() else None
    # The suffix arrays are most of the index, and only a model with a ranking searches them.
    subfolder, known = "" if ranked else "corpus", out / "known"
    shutil.copytree(index / subfolder, known / subfolder, ignore=shutil.ignore_patterns("*.json"))
    np.save(known / "embeddings.npy", vectors.astype(np.float16))
    files = [trained / "weights.safetensors"]
    if ranked:
        files += [ranked / name for name in (RANKING, RULES_RANKING, MIXTURE)]
        shutil.copytree(guided / CATALOGUE, known / CATALOGUE)
        shutil.copyfile(guided / GUIDE, known / GUIDE)
        if names:
            given = load_names(names)
            save_names(
                {id: given[id] for id in Corpus.load(known / "corpus").ids if id in given}, known
            )
    probes = None
    if evaluated:
        files += evaluated.glob("*.safetensors")
        probes = Evaluation.read(evaluated / "evaluation.json").categories.get("trained")
    for file in files:
        shutil.copyfile(file, out / file.name)
    SequenceModelFolder(
        files=hashes_in(out),
        recipe=read_recipe(trained / "recipe.json"),
        ranked=bool(ranked),
        searches=bool(ranked),
        probes=list(probes.each) if probes else [],
    ).write(out / "model.json")
