"""Finds the users who are most like a set of seed users, such as a shop's best customers."""

import re
import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from seqtab.data.outputs import write_columns
from seqtab.data.prepare.sources import id_columns
from seqtab.data.read.files import files_read_in_place
from seqtab.data.read.frames import scratch, section_of
from seqtab.data.replacing import replacing
from seqtab.data.scans import scan
from seqtab.data.tables import info_of
from seqtab.errors import InputError, InputWarning, bad_input, excerpt
from seqtab.inference.search.embedding_table import EmbeddingTable, Survey, check_count, id_texts
from seqtab.inference.writing import check_outputs, is_csv, write_csv
from seqtab.pipeline.ads_stages import ingest
from seqtab.pipeline.runner import Runner
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.tables import Source

# Divided by the number of seeds, this is added to every variance. The mean of few seeds is noisy,
# and the weak directions would otherwise magnify that noise.
_RIDGE = 2000.0


def lookalikes(embeddings: object, seed_ids: object, k: int = 1000) -> pl.DataFrame:
    """Return the `k` users who are most like the seeds, best first, without the seeds themselves.

    `embeddings` is what `embed` returns, or the path of an embeddings.parquet. `seed_ids` is a list
    of ids, or a frame with the id column. The result has the id column and `score`. Unknown ids,
    and embeddings that are not finite, are left out with a warning.
    """
    table = EmbeddingTable.open(embeddings)
    found, notes = _find(table, seed_ids, k, "seed_ids")
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return found


def lookalikes_file(embeddings: Path, seeds: Path, k: int, out: Path) -> tuple[list[str], str]:
    """Write the lookalikes of the users in the file `seeds`. Return the warnings and a summary."""
    check_outputs([out], [*files_read_in_place(embeddings), *files_read_in_place(seeds)])
    found, notes = _find(EmbeddingTable.open(embeddings), seeds, k, seeds)
    with replacing(out) as draft:
        if is_csv(out):
            notes += write_csv(found, draft, out)
        else:
            write_columns([{column.name: column.to_arrow() for column in found}], draft)
    return notes, f"Wrote {len(found):,} lookalikes to {out}."


def _find(
    table: EmbeddingTable, seeds: object, k: int, argument: Path | str
) -> tuple[pl.DataFrame, list[str]]:
    check_count(k)
    ids = table.ids
    if ids.n_unique() < len(ids):
        problem = f"the user {excerpt(ids.filter(ids.is_duplicated())[0])} has several rows"
        raise bad_input(table.name, problem, "Keep one row for each user", column=ids.name)
    is_table = isinstance(seeds, PathLike) or hasattr(seeds, "columns")
    texts, notes = _read_seeds(seeds, table) if is_table else (id_texts(seeds), [])
    survey = table.survey(list(dict.fromkeys(texts)), argument)
    scores = _scores(table, survey)
    order = np.argsort(-scores, kind="stable")
    best = order[~np.isin(survey.usable[order], survey.asked)][:k]
    name = "lookalike_score" if "score" in table.keys else "score"
    found = table.keys[survey.usable[best]].with_columns(pl.Series(name, scores[best]))
    return found, notes + survey.warnings


def _scores(table: EmbeddingTable, survey: Survey) -> np.ndarray:
    """Score every usable embedding by a linear discriminant between the seeds and all users."""
    scale = survey.deviation + 1e-6
    variances, axes = np.linalg.eigh(survey.covariance / np.outer(scale, scale))
    whitening = axes / scale[:, None] / np.sqrt(variances.clip(min=0) + _RIDGE / len(survey.asked))
    direction = (survey.vectors - survey.mean).mean(0) @ whitening
    direction /= max(np.linalg.norm(direction), 1e-12)
    scores = []
    for _, vectors in table.blocks():
        points = (vectors - survey.mean) @ whitening
        # Halfway to a cosine, so that users who are extreme in every way do not top every list.
        scores.append(points @ direction / np.linalg.norm(points, axis=1).clip(min=1e-12) ** 0.5)
    return np.concatenate(scores, dtype=np.float32)


def _read_seeds(seeds: object, table: EmbeddingTable) -> tuple[list[str], list[str]]:
    """Read the ids in a file or a frame. Return them as text, and any warnings."""
    joined, *others = table.keys.columns
    parts = [name for name in others if name in joined.split("+")]
    # It has the id column, or else the several columns that make up the id, or else bare ids.
    forms = [([joined], Reading()), *([(parts, Reading())] if parts else [])]
    forms.append(([joined], Reading(header=[joined])))
    with scratch() as folder:
        location, errors = Path(section_of(seeds, "seed_ids", folder)["path"]), []
        for columns, reading in forms:
            first, *more = id_columns(columns, "seeds")
            source = Source(
                location=location, section="seeds", columns=[first], more_ids=more, reading=reading
            )
            try:
                read = ingest(Runner(folder), "seeds", source).folder
                return scan(read).select("id").collect()["id"].to_list(), info_of(read).notes
            except InputError as error:
                errors.append(str(error))
        # The reader's cures may name keys of a project file, which seeds do not have.
        raise InputError(re.sub(r",? or \w+ `(seeds|events)\..*", ".", errors[0]))
