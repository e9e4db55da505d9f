"""The questions, the ranking and the figures of the downstream tasks."""

from random import Random

import numpy as np
import pytest

from seqtab.bertis.answering.evidence import gather_evidence
from seqtab.bertis.answering.questions import masked_term_questions
from seqtab.bertis.answering.ranking import Ranking, fit_ranking
from seqtab.bertis.rules.proposal import Proposal, Support
from seqtab.evaluate.sequences.categories import LabelledSequences
from seqtab.evaluate.sequences.parts import next_part
from seqtab.evaluate.sequences.similarity import category_precision
from seqtab.evaluate.sequences.terms import score_answers
from seqtab.nn.nearest import NearestNeighbours


def test_a_masked_term_is_an_interior_one_of_the_first_25():
    questions = masked_term_questions([list(range(40))] * 500 + [[1, 2, 3]], 1000)
    assert len(questions) == 500 and {len(terms) for terms, _ in questions} == {25}
    assert {terms.index(None) for terms, _ in questions} == set(range(1, 24))
    assert all(terms.index(None) == truth for terms, truth in questions)


def test_answers_are_scored_exactly_at_any_size():
    big = 10**400
    scores = score_answers([big, big, -99], [big, big + 1, 9], np.array([True, False, False]))
    assert scores.exact.value == pytest.approx(1 / 3)
    assert scores.exact_without_near_duplicates.value == 1
    assert scores.log_error.value == pytest.approx(1)
    ratio = score_answers([big, 2 * big], [0, 2 * big]).squared_error_ratio
    assert ratio.value == pytest.approx(0.5)


def test_the_ranking_learns_which_rule_to_trust_and_how_far(tmp_path):
    random, proposals, truths = Random(0), [], []
    for _ in range(600):
        good, bad = random.sample(range(100), 2)
        truths.append(good if random.random() < 0.7 else -1)
        own = [Proposal(good, "period", Support()), Proposal(bad, "mean", Support())]
        proposals.append(random.sample(own, 2))
    evidence = gather_evidence([[5, None, 7]] * 600, proposals, None)
    fit_ranking(evidence[:500], truths[:500]).save(tmp_path / "ranking")
    ranking = Ranking.load(tmp_path / "ranking")
    best = [ranked[0] for ranked in ranking.rank(evidence[500:])]
    assert {candidate.source for candidate in best} == {"period"}
    assert np.mean([candidate.probability for candidate in best]) == pytest.approx(0.7, abs=0.07)
    assert ranking.rank(evidence[-1:])[0][0].probability == pytest.approx(best[-1].probability)


def test_matched_negatives_defeat_a_classifier_that_uses_only_size():
    class BySize:
        def follows(self, pairs):
            return np.array([0.5 < second[0] / first[-1] < 2 for first, second in pairs])

    random = Random(0)
    sequences = [[random.randrange(9 * 5**n, 10 * 5**n) for _ in range(50)] for n in range(20)]
    sequences += [[term + 1 for term in terms] for terms in sequences]
    accuracy = next_part(BySize(), sequences, 100)
    assert accuracy["random"].value > 0.9 and accuracy["matched"].value == 0.5


def test_nearest_and_category_precision():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    noise = rng.normal(size=(400, 4))
    rows, similarities = NearestNeighbours(noise).find(noise[:3], 5)
    assert rows[:, 0].tolist() == [0, 1, 2] and (np.diff(similarities) <= 0).all()
    labelled = LabelledSequences(np.arange(400), np.arange(400) < 300, {"odd": y})
    assert category_precision(noise + 20 * y[:, None], labelled).value == 1
    assert category_precision(noise, labelled).value == pytest.approx(0.5, abs=0.1)
