"""The `bertis` network: its inputs, its distribution and its decoding."""

import math

import numpy as np
import pytest
import torch
from support import sequence_recipe

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.corpus import Corpus
from seqtab.bertis.network import decoding
from seqtab.bertis.network.answers import BertisNetwork
from seqtab.bertis.network.distribution import (
    COMPONENTS,
    LOGISTICS,
    MODULI,
    OUTPUT_PARTS,
    OUTPUTS,
    PERIODS,
    STEP_COUNT,
    VALUE_COUNT,
    GapNeighbours,
    TermDistribution,
)
from seqtab.bertis.network.features import LAGS, STEPS, DirectedBatch, DirectedTerms
from seqtab.bertis.network.inputs import ClozeTensors
from seqtab.bertis.network.negatives import matched_negatives
from seqtab.bertis.network.network import Bertis
from seqtab.bertis.network.views import ClozeBatcher
from seqtab.bertis.terms import fingerprint_difference, signed_log10, term_records
from seqtab.registry import model_named

HUGE = 7**1180  # 998 digits


@pytest.fixture(scope="module")
def model() -> Bertis:
    model = model_named("bertis").load(
        sequence_recipe("bertis", 100, size="tiny", opening_share=1, pair_share=1), None
    )
    assert isinstance(model, Bertis)
    torch.manual_seed(0)
    torch.nn.init.normal_(model.outputs.weight, std=0.1)  # at zero, no input would matter
    return model.requires_grad_(False)


def viewer(sequences: list[list[int]], model: Bertis, **changes: float) -> ClozeBatcher:
    arrays = SequenceArrays.of(Corpus.build([str(i) for i in range(len(sequences))], sequences))
    return ClozeBatcher(arrays, np.arange(len(arrays)), model.recipe.model_copy(update=changes))


def between(left: list[int], right: list[int], outputs: torch.Tensor) -> TermDistribution:
    directed = DirectedBatch.of(
        [DirectedTerms(term_records(left)), DirectedTerms(term_records(right), backward=True)]
    )
    ends = np.array([[len(left) - 1], [len(left) + len(right) - 1 if right else -1]])
    return TermDistribution(outputs[None], GapNeighbours.of(directed, *ends).to(outputs.device))


def test_records_keep_small_differences_between_huge_terms() -> None:
    terms = term_records([HUGE, HUGE + 3, -HUGE, math.factorial(300), math.factorial(301)])
    steps = fingerprint_difference(terms["fingerprint"][1:], terms["fingerprint"][:-1])
    assert steps[0] == 3
    assert (np.abs(steps[1:]) > 10**6).all()
    assert signed_log10(terms)[2] == pytest.approx(-1180 * math.log10(7))


@pytest.mark.parametrize("place", [0, 1, 12, 23, 24, 29])
def test_a_term_cannot_reach_its_own_prediction(model: Bertis, place: int) -> None:
    def predictions(term: int) -> tuple[torch.Tensor, torch.Tensor]:
        terms = [term if n == place else n * n for n in range(30)]
        batch = viewer([terms], model).batch(np.array([0]), 0)
        left, token, right = batch.gaps.T
        filled = model.distribution(batch.directed, model.encode(batch.directed), left, right)
        squares = filled.log_prob(term_records(token**2))
        return squares[token == place], squares[token != place]

    own, others = predictions(place * place)
    changed_own, changed_others = predictions(-HUGE)
    assert len(own) == (2 if place < 24 else 1)
    assert torch.equal(own, changed_own)
    assert place == 29 or not torch.equal(others, changed_others)


def test_training_and_answering_see_the_same_gaps(model: Bertis) -> None:
    terms = [(-2) ** n + n for n in range(25)]
    batch = viewer([terms], model).batch(np.array([0]), 0)
    left, token, right = batch.gaps.T
    filled = model.distribution(batch.directed, model.encode(batch.directed), left, right)
    questions = [
        [*terms[:at], None, *(terms[at + 1 :] if after >= 0 else [])]
        for at, after in zip(token, right, strict=True)
    ]
    answered = BertisNetwork(model).log_probs(questions, [[terms[at]] for at in token])
    trained = filled.log_prob(batch.directed.terms[token])
    np.testing.assert_allclose(np.ravel(answered), trained, rtol=1e-3)


@pytest.mark.parametrize(("left", "right"), [([3, 5, 9], [30, 9]), ([2, 0], []), ([], [-7, 1])])
def test_probabilities_sum_to_one(left: list[int], right: list[int]) -> None:
    torch.manual_seed(1)
    outputs = torch.randn(OUTPUTS)
    weights, logistics, periods, _ = outputs.split(OUTPUT_PARTS)
    weights[-LOGISTICS + 1 :] += 5
    logistics *= 0.2
    logistics.view(LOGISTICS, -1)[:, 1] -= 0.5
    periods[-2:] = -30  # these reach beyond the integers that are summed
    total = np.exp(decoding.log_probs(between(left, right, outputs), [range(-9000, 9000)])).sum()
    assert total == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("component", "term"),
    [
        (VALUE_COUNT - STEPS[0] + 5, HUGE + 5),
        (VALUE_COUNT + STEP_COUNT - STEPS[0] - 2, -(3**900) - 2),
        (sum(COMPONENTS[:2]) + 1, 11**500),
        (sum(COMPONENTS[:2]) + LAGS + 1, 13**400),
    ],
    ids=["left step", "right step", "left copy", "right copy"],
)
def test_huge_terms_decode_exactly_from_neighbours(component: int, term: int) -> None:
    left, right = [11**500, HUGE], [-(3**900), 13**400]
    outputs = torch.zeros(OUTPUTS)
    outputs[component] = 30
    distribution, sides = between(left, right, outputs), [(left[::-1], right)]
    [[(best, log_prob)]] = decoding.likeliest(distribution, sides, 1)
    assert best == term
    assert log_prob == pytest.approx(0, abs=1e-4)
    median = decoding.median_magnitudes(distribution, sides)
    assert median == pytest.approx(signed_log10(term_records([term])))


@pytest.mark.parametrize("term", [123_456_789, -987_654_321])
def test_residues_pin_down_a_term_whose_size_is_roughly_known(term: int) -> None:
    outputs = torch.zeros(OUTPUTS)
    weights, logistics, periods, residues = outputs.split(OUTPUT_PARTS)
    weights[-1], periods[-1] = 30, 30
    logistics.view(LOGISTICS, -1)[-1, :2] = torch.tensor([math.copysign(30, term), -10])
    for logits, modulus in zip(residues.split(MODULI), MODULI, strict=True):
        logits[term % modulus] = 30
    left = [abs(term) + PERIODS[-1] // 5]
    [[(best, log_prob)]] = decoding.likeliest(between(left, [], outputs), [(left, [])], 1)
    assert best == term
    assert log_prob == pytest.approx(0, abs=1e-3)


def test_gradients_are_finite_on_extreme_terms(model: Bertis) -> None:
    sequences = [[0, HUGE, -1, -HUGE, 10**308, -(10**308)] * 20, [5], [0] * 60, [HUGE] * 60]
    fresh = Bertis(model.recipe)
    fresh.load_state_dict(model.state_dict())
    batch = viewer(sequences, model).batch(np.arange(4), 0)
    terms = fresh(ClozeTensors.of(batch, model.recipe.context, fresh.device))
    sum(term.total for term in terms).backward()
    assert all(term.targets and term.total.isfinite() for term in terms)
    assert all(parameter.grad.isfinite().all() for parameter in fresh.parameters())


def test_mixed_precision_leaves_the_distribution_in_float32(model: Bertis) -> None:
    batch, types = viewer([[1, 2, 3]], model).batch(np.array([0]), 0), []
    hook = model.outputs.register_forward_hook(lambda _, __, outputs: types.append(outputs.dtype))
    with hook, torch.autocast("cpu", torch.bfloat16):
        model(ClozeTensors.of(batch, model.recipe.context, model.device))
    assert types == [torch.float32]


def test_negatives_come_in_the_asked_shares(model: Bertis) -> None:
    sequences = [[2**size + n for n in range(50)] for size in range(10, 310)]
    views = viewer(sequences, model, pair_share=0.5, matched_share=0.3)
    distances = [
        abs(view.negative["log"][0] - view.terms["log"][25]) / math.log(2)
        for step in range(4)
        for view in (views.view(row, step) for row in range(300))
        if view.negative is not None
    ]
    assert len(distances) / 1200 == pytest.approx(0.5, abs=0.05)
    assert np.mean(np.array(distances) < 1.1) == pytest.approx(0.3, abs=0.06)
    assert min(distances) > 0.9


def test_matched_negatives_are_close_in_size_but_never_equal() -> None:
    parts = [[1, 2, 3], [HUGE, 0, HUGE], [1, 2, 3], [1, 2, 4], [HUGE + 1, 0, HUGE], [90, 80, 70]]
    assert matched_negatives(parts) == [3, 4, 3, 0, 1, 3]
    with pytest.raises(ValueError, match="two different parts"):
        matched_negatives([[1], [1]])
