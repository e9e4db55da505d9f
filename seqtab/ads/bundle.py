"""The bundle stage: all that was fitted, as one movable folder with no pickle."""

import shutil
from pathlib import Path

from seqtab.data.arrays import layout_of
from seqtab.schemas.ads_metrics import BotsResult, ProbeResult
from seqtab.schemas.model_folder import InputSchema, ModelFolder, SavedBotRule
from seqtab.schemas.recipes import Recipe


def bundle(
    inputs: InputSchema,
    arrays: Path,
    trained: Path,
    probe: Path | None,
    bots: Path | None,
    out: Path,
) -> None:
    files, labels, rule = [arrays / "vocabularies.json", trained / "weights.safetensors"], [], None
    recipe = Recipe.read(trained / "recipe.json")
    if recipe.forecast:
        files.append(arrays / "popularity.safetensors")
    if probe:
        files.append(probe / "probes.safetensors")
        labels = ProbeResult.read(probe / "probe.json").outputs
    if bots:
        files.append(bots / "clusters.safetensors")
        result = BotsResult.read(bots / "bots.json")
        rule = SavedBotRule(
            cut=result.cut, limit=result.limit, fpr=result.asked_fpr, unit=result.unit
        )
    out.mkdir()
    for file in files:
        shutil.copyfile(file, out / file.name)
    ModelFolder(
        recipe=recipe,
        inputs=inputs,
        layout=layout_of(arrays),
        probes=labels,
        bots=rule,
    ).write(out / "model.json")
