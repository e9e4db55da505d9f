"""A scikit-learn transformer that pretrains and embeds in this process, without Prefect."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from seqtab.data.model_folder import SavedModel
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.frames import scratch, section_of
from seqtab.data.replacing import new_folder
from seqtab.errors import InputWarning, bad_input
from seqtab.inference.events import EventModel, More
from seqtab.inference.search.similar import rows_of
from seqtab.inference.sources import Moment
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.draft import draft
from seqtab.project.validation import validate_settings
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.tables import Profile


class UserEmbedder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns user ids into embeddings. `X` is ids, or a frame with the id column.

    `fit` pretrains on all of `events` and `users`, and never reads `y`. With `model`, a model
    folder, it only loads that. `transform` reads `events`, `users` and `as_of` as they are set
    then, so `set_params` points a fitted pipeline at next week's files. `more` has further event
    tables and lookups, by name.
    """

    def __init__(
        self,
        events: object = None,
        users: object = None,
        *,
        as_of: Moment = None,
        more: More = None,
        model: str | PathLike[str] | None = None,
        text_model: str | None = None,
        size: str | None = None,
        steps: int | None = None,
        width: int | None = None,
        seed: int = 0,
    ) -> None:
        self.events, self.users, self.as_of, self.model = events, users, as_of, model
        self.more, self.text_model = more, text_model
        self.size, self.steps, self.width, self.seed = size, steps, width, seed

    def fit(self, X: object = None, y: object = None) -> Self:
        """Pretrain on `events` and `users`, or load `model`. Neither `X` nor `y` is read."""
        saved = SavedModel.open(Path(self.model)) if self.model else self._pretrain()
        self.model_ = EventModel(saved)
        return self

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Return the embeddings of the users in `X`, in that order: [ids, width]."""
        check_is_fitted(self)
        table = self.model_.embed(self.events, self.users, self.as_of, more=self.more)
        ids = table.to_series(0)
        return table["embedding"].to_numpy()[rows_of(_ids_in(X, ids.name), ids, "X")]

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        width = self.model_._saved.description.recipe.output
        return np.array([f"embedding_{index}" for index in range(width)], object)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the fitted model as a model folder, for `seqtab.load` and `seqtab embed`."""
        check_is_fitted(self)
        if (path := Path(folder)).exists() and (path.is_file() or any(path.iterdir())):
            raise bad_input(path, "this exists, and is not an empty folder", "Name another")
        with new_folder(path) as draft:
            self.model_._saved.write(draft)

    def _pretrain(self) -> SavedModel:
        with scratch() as folder, torch.random.fork_rng([]):
            project = self._project(folder)
            pipeline = AdsPipeline(Runner(folder), project)
            for warning in Profile.read(pipeline.validate().folder / "profile.json").warnings:
                warnings.warn(warning, InputWarning, stacklevel=3)
            return SavedModel.open(pipeline.bundle(project.models[0]).folder / "model")

    def _project(self, folder: Path) -> AdsProject:
        """Turn the parameters into a project. Unnamed features are guessed as by `seqtab init`."""
        given = {"events": self.events} | ({} if self.users is None else {"users": self.users})
        sections = {name: section_of(table, name, folder) for name, table in given.items()}
        if more := self.more or {}:
            sections["more_events"] = {n: section_of(t, n, folder) for n, t in more.items()}
        tables = [*given.values(), *more.values()]
        if not all(isinstance(table, Mapping) and "features" in table for table in tables):
            guessed = draft(sections)
            sections = guessed.settings
            for table, column, why in guessed.left_out:
                message = f"{column!r} of `{table}` is left out: {why}."
                warnings.warn(message, InputWarning, stacklevel=4)
        # A grid search passes NumPy's integers, which the project's schema would refuse.
        steps, width, seed = (
            int(n) if isinstance(n, np.integer) else n for n in (self.steps, self.width, self.seed)
        )
        settings = {
            **sections,
            "flow": "ads",
            "as_of": self.as_of,
            "text_model": self.text_model,
            "train": {"size": self.size, "steps": steps, "seed": seed},
            "recipe": {"embedding": width},
        }
        return validate_settings(AdsProject, settings, "UserEmbedder")


def _ids_in(X: Any, column: str) -> list[object]:
    """Return the ids in `X`, which is a list, an array, or a frame that has the id column."""
    names = list(getattr(X, "column_names", None) or getattr(X, "columns", ()))
    if found := matching(column, list(map(str, names))):
        X = X[names[found[0]]]
    ids = np.asarray(X) if hasattr(X, "__array__") else np.array(X, object)
    if ids.ndim == 0 or ids.size != len(ids):
        cure = f"Give user ids, or a frame with the column {column!r}"
        raise bad_input("X", f"its shape is {ids.shape}", cure)
    return ids.ravel().tolist()
