"""Makes questions from held-out sequences, and stores what the exact rules propose for them."""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from seqtab.bertis.answering.reasoner import Reasoner
from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.proposal import Proposal, Support
from seqtab.bertis.splits import corpus_of_split
from seqtab.schemas.project.bertis import Cases

FIRST_TERMS = 25  # a masked-term question shows only this many terms of a sequence
_SHORTEST_PREFIX = 4


class LabelledQuestion(NamedTuple):
    terms: list[int | None]
    truth: int


class Case(NamedTuple):
    """A question with its true answer and the rules' proposals, which are slow to compute."""

    terms: list[int | None]
    truth: int
    near_duplicate: bool  # whether a training sequence has the terms around the gap
    proposals: list[Proposal]
    unguided: list[Proposal]  # of the search in its fixed order; only a test's cases have them


def sample_of(sequences: Sequence[list[int]], count: int, seed: str) -> list[list[int]]:
    return Random(seed).sample(sequences, min(count, len(sequences)))


def masked_term_questions(sequences: Sequence[list[int]], count: int) -> list[LabelledQuestion]:
    """Hide an interior term of the first 25. Shorter sequences are used only if all are short."""
    long = [s for s in sequences if len(s) >= FIRST_TERMS] or [s for s in sequences if len(s) > 2]
    rng = Random(0)
    prefixes = (terms[:FIRST_TERMS] for terms in sample_of(long, count, "masked"))
    return [_hide_term(terms, rng.randrange(1, len(terms) - 1)) for terms in prefixes]


def last_term_questions(sequences: Sequence[list[int]]) -> list[LabelledQuestion]:
    return [_hide_term(terms, len(terms) - 1) for terms in sequences if len(terms) > 1]


def ranking_questions(sequences: Sequence[list[int]], count: int) -> list[LabelledQuestion]:
    """Mix the tests' two kinds of question with those people type: short, or a gap anywhere."""
    rng = Random(1)
    usable = [terms for terms in sequences if len(terms) > 1]
    questions = masked_term_questions(usable, count)
    questions += last_term_questions(sample_of(usable, count, "last"))
    for terms in sample_of(usable, count // 3, "anywhere"):
        questions.append(_hide_term(terms, rng.randrange(len(terms))))
    for terms in sample_of(usable, count // 2, "short"):
        prefix = terms[: rng.randint(_SHORTEST_PREFIX, FIRST_TERMS - 5)]
        gap = len(prefix) - 1 if rng.random() < 0.6 else rng.randrange(len(prefix))
        questions.append(_hide_term(prefix, gap))
    return questions


def write_cases(
    corpus: Path, sample: Path | None, reasoner: Reasoner, most: Cases, out: Path
) -> None:
    """Run the propose stage: write a file of cases for the ranking, and one for each test."""
    sequences = Corpus.load(corpus)
    validation, test = (list(corpus_of_split(sequences, split)) for split in ("validation", "test"))
    questions = {
        "ranking": ranking_questions(validation, most.ranking),
        "masked": masked_term_questions(test, most.test),
        "last": last_term_questions(sample_of(test, most.test, "last")),
        "sample": last_term_questions(list(Corpus.load(sample))) if sample else [],
    }
    for name, asked in questions.items():
        with (out / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            for question in asked:
                print(case_line(question, reasoner, compared=name != "ranking"), file=file)


def case_line(question: LabelledQuestion, reasoner: Reasoner, compared: bool) -> str:
    """Work out a case, as a line of JSON. If `compared`, the search is run in both its orders."""
    terms, orders = question.terms, (True, False) if compared else (True,)
    found = reasoner.without_chains(terms)
    searches = [reasoner.with_chains(terms, found, guided).marked() for guided in orders]
    rows = [[(p.value, p.rule, p.support, p.variant, p.confirmed) for p in s] for s in searches]
    return json.dumps([*question, reasoner.lookup.near_duplicate(terms), *[*rows, []][:2]])


def read_cases(file: Path) -> list[Case]:
    def proposals(rows: list[Any]) -> list[Proposal]:
        return [Proposal(v, rule, Support(*s), via, None, sure) for v, rule, s, via, sure in rows]

    with file.open(encoding="utf-8") as lines:
        return [
            Case(terms, truth, near, proposals(guided), proposals(unguided))
            for terms, truth, near, guided, unguided in map(json.loads, lines)
        ]


def _hide_term(terms: list[int], gap: int) -> LabelledQuestion:
    return LabelledQuestion([*terms[:gap], None, *terms[gap + 1 :]], terms[gap])
