"""Questions made from held-out sequences, each with what the exact rules propose for it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.proposal import Proposal, Support
from seqtab.bertis.rules.propose import propose
from seqtab.bertis.splits import part_of
from seqtab.schemas.project.bertis import Cases

OPENING = 25  # a masked term is one of these first terms, and only they are shown
_SHORTEST_PREFIX = 4


class Question(NamedTuple):
    terms: list[int | None]
    truth: int


class Case(NamedTuple):
    terms: list[int | None]
    truth: int
    near_duplicate: bool
    proposals: list[Proposal]


def some(sequences: Sequence[list[int]], count: int, salt: str) -> list[list[int]]:
    return Random(salt).sample(sequences, min(count, len(sequences)))


def masked_terms(sequences: Sequence[list[int]], count: int) -> list[Question]:
    """An interior term of the first 25. Shorter sequences are asked only if all are shorter."""
    long = [s for s in sequences if len(s) >= OPENING] or [s for s in sequences if len(s) > 2]
    random, openings = Random(0), (terms[:OPENING] for terms in some(long, count, "masked"))
    return [_ask(terms, random.randrange(1, len(terms) - 1)) for terms in openings]


def last_terms(sequences: Sequence[list[int]]) -> list[Question]:
    return [_ask(terms, len(terms) - 1) for terms in sequences if len(terms) > 1]


def ranking_questions(sequences: Sequence[list[int]], count: int) -> list[Question]:
    """Both tests' kinds of question, and what people type: short prefixes, and gaps anywhere."""
    random, usable = Random(1), [terms for terms in sequences if len(terms) > 1]
    questions = masked_terms(usable, count) + last_terms(some(usable, count, "last"))
    for terms in some(usable, count // 3, "anywhere"):
        questions.append(_ask(terms, random.randrange(len(terms))))
    for terms in some(usable, count // 2, "short"):
        prefix = terms[: random.randint(_SHORTEST_PREFIX, OPENING - 5)]
        gap = len(prefix) - 1 if random.random() < 0.6 else random.randrange(len(prefix))
        questions.append(_ask(prefix, gap))
    return questions


def ask_all(corpus: Path, sample: Path | None, index: Path, most: Cases, out: Path) -> None:
    """The propose stage: a file of cases for the ranking, and one for each test."""
    sequences, lookup = Corpus.load(corpus), Lookup.load(index)
    validation, test = (list(part_of(sequences, split)) for split in ("validation", "test"))
    questions = {
        "ranking": ranking_questions(validation, most.ranking),
        "masked": masked_terms(test, most.test),
        "last": last_terms(some(test, most.test, "last")),
        "sample": last_terms(list(Corpus.load(sample))) if sample else [],
    }
    for name, asked in questions.items():
        _write_cases(asked, lookup, out / f"{name}.jsonl")


def _write_cases(questions: Iterable[Question], lookup: Lookup, file: Path) -> None:
    with file.open("w", encoding="utf-8") as lines:
        for terms, truth in questions:
            proposals = [(p.value, p.rule, p.support, p.variant) for p in propose(terms, lookup)]
            print(json.dumps([terms, truth, lookup.near_duplicate(terms), proposals]), file=lines)


def read_cases(file: Path) -> list[Case]:
    with file.open(encoding="utf-8") as lines:
        return [
            Case(terms, truth, near, [Proposal(v, r, Support(*s), via) for v, r, s, via in rows])
            for terms, truth, near, rows in map(json.loads, lines)
        ]


def _ask(terms: list[int], gap: int) -> Question:
    return Question([*terms[:gap], None, *terms[gap + 1 :]], terms[gap])
