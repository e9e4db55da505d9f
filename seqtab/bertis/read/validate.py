"""The validate stage of the bertis flow, which profiles the data and checks across files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.read.categories import Categories
from seqtab.bertis.read.names import load_names
from seqtab.bertis.splits import Split, splits_of
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.schemas.results.bertis import SequenceProfile


def validate(
    tables: Mapping[str, Path], sources: Mapping[str, str], out: Path, of_files: Sequence[str] = ()
) -> None:
    """Write profile.json, or refuse files that do not fit together.

    `sources` has the user's path of each table, for errors. Synthetic sequences have none.
    `of_files` are warnings about the files themselves, which the profile also lists.
    """
    corpus = Corpus.load(tables["sequences"])
    lengths, splits = np.diff(corpus.offsets), np.array(splits_of(corpus))
    # A question needs one term to give and one to ask for.
    usable = Counter(splits[lengths > 1].tolist())
    if not usable["train"]:
        problem = f"none of its {len(corpus):,} sequences has two terms and is left to train on"
        cure = "Give more: A-numbers that end in 0 or 1, and a fifth of all others, are held out"
        raise bad_input(sources.get("sequences", "synthetic"), problem, cure)
    warnings = list(of_files)
    if not usable["validation"]:
        warnings.append(
            "The validation split is empty, so no ranking is fitted and the network answers alone. "
            "Give more sequences."
        )
    if not usable["test"]:
        warnings.append("The test split is empty, so nothing is measured on it.")
    if "sample" in tables:
        warnings += _check_sample(Corpus.load(tables["sample"]), corpus, sources["sample"])
    if "labels" in tables:
        categories = Categories.load(tables["labels"])
        warnings += _check_labels(categories, corpus.ids, splits, sources["labels"])
    if "names" in tables and (named := load_names(tables["names"])).keys().isdisjoint(corpus.ids):
        raise _no_id_matches(sources["names"], next(iter(named)), corpus.ids[0])
    sizes = [abs(term) for term in corpus.distinct()]
    SequenceProfile(
        sequences={split: int((splits == split).sum()) for split in get_args(Split)},
        terms=len(corpus.codes),
        shortest=int(lengths.min()),
        longest=int(lengths.max()),
        most_digits=len(str(max(sizes))),
        beyond_2_53=float(np.array([size > 2**53 for size in sizes])[corpus.codes].mean()),
        simulated="sequences" not in sources,
        warnings=warnings,
    ).write(out / "profile.json")


def _no_id_matches(source: str, own: str, of_sequence: str) -> InputError:
    problem = (
        f"none of its ids matches a sequence (they look like {excerpt(own)}, "
        f"the sequences' like {excerpt(of_sequence)})"
    )
    return bad_input(source, problem, "Write ids the same way in both: they match as text")


def _check_sample(sample: Corpus, corpus: Corpus, source: str) -> Iterator[str]:
    for id, terms in zip(sample.ids, sample, strict=True):
        if len(terms) < 2:
            cure = "Give the terms before the last one too, or remove it"
            raise bad_input(source, f"the sequence {id!r} has only one term", cure)
    in_sample = set(map(tuple, sample))
    if count := len(in_sample.intersection(map(tuple, corpus))):
        yield f"{count:,} sequences of `sample` are also in `sequences`, which inflates its score."


def _check_labels(
    categories: Categories, ids: list[str], splits: np.ndarray, source: str
) -> Iterator[str]:
    """Yield warnings about the labels, or refuse them if none can be used."""
    unmatched = len(set(categories.ids) - set(ids))
    if unmatched == len(categories.ids):
        raise _no_id_matches(source, categories.ids[0], ids[0])
    if unmatched:
        yield f"{unmatched:,} rows of `labels` are ignored, because no sequence has their id."
    values = categories.of(ids)
    one_class = [
        name
        for name, column in zip(categories.names, values.T, strict=True)
        if not all((column[splits == s] == v).any() for s in ("train", "test") for v in (0, 1))
    ]
    problem = "the training or the test split has only one class"
    if one_class == categories.names:
        cure = "Give more labelled sequences, check `labels.yes_from`, or remove `labels`"
        raise bad_input(source, problem, cure, column=one_class[0])
    yield from (f"{name!r} is not probed: {problem}." for name in one_class)
