"""The bundle stage: gathers all that was fitted into one movable folder, with no pickle."""

import shutil
from pathlib import Path

from seqtab.ads.features.activity import activity_of
from seqtab.ads.features.distributions import distributions_of
from seqtab.data.encode.arrays import Arrays, layout_of
from seqtab.data.integrity import hashes_in
from seqtab.data.model_folder import (
    BLENDS,
    CLUSTERS,
    DESCRIPTION,
    NETWORKS,
    POPULARITY,
    PROBES,
    PROJECTIONS,
    SEGMENTS,
    VOCABULARIES,
    WEIGHTS,
)
from seqtab.data.tables import LOOKUPS
from seqtab.registry import MODELS
from seqtab.schemas.blends import SavedPredictors
from seqtab.schemas.model_folder import InputSchema, ModelFolder, SavedBotRule
from seqtab.schemas.recipes import Recipe
from seqtab.schemas.results.ads import ProbeResult
from seqtab.schemas.results.segments import DESCRIPTIONS, Segmentation


def bundle(
    inputs: InputSchema,
    arrays: Path,
    trained: Path,
    probe: Path | None,
    bots: Path | None,
    segments: Path | None,
    out: Path,
) -> None:
    files = [arrays / VOCABULARIES, trained / WEIGHTS, *arrays.glob(PROJECTIONS)]
    files += arrays.glob(LOOKUPS)
    recipe, rule = Recipe.read(trained / "recipe.json"), None
    if MODELS[recipe.name].reads_aggregates:
        files.append(arrays / POPULARITY)
    probed = ProbeResult.read(probe / "probe.json") if probe else None
    if probe:
        files.append(probe / PROBES)
    if bots:
        files.append(bots / CLUSTERS)
        rule = SavedBotRule.read(bots / "rule.json")
    named = Segmentation.read(segments / DESCRIPTIONS).segments if segments else []
    if segments:
        files.append(segments / SEGMENTS)
    out.mkdir()
    for file in files:
        shutil.copyfile(file, out / file.name)
    ModelFolder(
        files=hashes_in(out),
        recipe=recipe,
        inputs=inputs,
        layout=layout_of(arrays),
        activity=activity_of(data := Arrays.open(arrays)),
        distributions=distributions_of(data),
        probes=probed.outputs if probed else [],
        probe_kinds=probed.kinds if probed else [],
        bots=rule,
        segments=[each.name for each in named],
    ).write(out / DESCRIPTION)


def add_predictors(model: Path, arrays: Path, predicted: Path, out: Path) -> None:
    """Copy a model folder to `out`, with the predictors from the predict stage's folder."""
    shutil.copytree(model, out, ignore=shutil.ignore_patterns(DESCRIPTION))
    for name in (BLENDS, NETWORKS):
        shutil.copyfile(predicted / name, out / name)
    if (arrays / POPULARITY).exists():  # the predictors read it, even if the model does not
        shutil.copyfile(arrays / POPULARITY, out / POPULARITY)
    names = list(SavedPredictors.read(out / BLENDS).predictors)
    changes = {"files": hashes_in(out), "predicted": names}
    ModelFolder.read(model / DESCRIPTION).model_copy(update=changes).write(out / DESCRIPTION)
