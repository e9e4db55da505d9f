"""The stages before training, in one folder of this process: no Prefect, and no cache."""

from pathlib import Path

from seqtab.data.capacity import Capacity
from seqtab.data.encode.stage import encode
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.sources import sources_of
from seqtab.data.prepare.uncached import valid_tables
from seqtab.data.tables import Tables
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.recipes import Recipe


def valid(project: AdsProject, folder: Path) -> Tables:
    return valid_tables(sources_of(project), folder, Capacity(project.scale.memory))


def encoded(project: AdsProject, tables: Tables, folder: Path) -> None:
    capacity = Capacity(project.scale.memory)
    encode(tables.events, tables.users, folder, project.text_model, _earlier(project), capacity)


def planned(project: AdsProject, name: str, folder: Path) -> Recipe:
    # Late, so that `seqtab init` does not wait for torch.
    import torch

    from seqtab.ads.paper.recipe import settings_for
    from seqtab.ads.plan import plan

    settings = settings_for(name, project.train, project.recipe, torch.cuda.is_available())
    earlier = _earlier(project)
    plan(folder, name, settings, folder, earlier.description.recipe if earlier else None)
    return Recipe.read(folder / "recipe.json")


def _earlier(project: AdsProject) -> SavedModel | None:
    return SavedModel.open(project.start_from) if project.start_from else None
