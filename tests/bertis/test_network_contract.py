"""What both networks must do, from a corpus on disk to answers on plain integers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import pretraining, sequence_recipe

from seqtab.bertis.answering.predictor import Network
from seqtab.bertis.answering.solver import load_network
from seqtab.bertis.arrays import SequenceArrays, encode
from seqtab.bertis.corpus import Corpus
from seqtab.errors import InputError
from seqtab.registry import model_named, names_of
from seqtab.schemas.bertis_recipes import read_recipe
from seqtab.schemas.training import Job
from seqtab.train.loop import train
from seqtab.train.ranks import Ranks

MODELS = names_of("bertis")
HUGE = 7**1180
SEQUENCES = [[start + step * n for n in range(52)] for start in range(12) for step in (1, 2, 3)]
SEQUENCES += [[HUGE + n for n in range(30)], [(-10) ** (10 * n) for n in range(31)], [4]]
IDS = [f"A{n:06}" for n in range(len(SEQUENCES))]
QUESTIONS = [
    [None],
    [None, 2, 3],
    [1, 2, None],
    [HUGE, -HUGE, None, 0, 10**308],
    [*range(300), None],
    [*range(120), None, *range(121, 300)],
]


def objective_of(job, ranks):
    return pretraining(SequenceArrays.open(job.arrays), read_recipe(job.recipe), ranks)


@pytest.fixture(scope="module", params=MODELS)
def job(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Job:
    folder = tmp_path_factory.mktemp("network")
    job = Job(
        model=request.param,
        action="pretrain",
        arrays=folder / "arrays",
        recipe=folder / "recipe.json",
        weights=folder / "weights.safetensors",
        scratch=folder,
    )
    Corpus.build(IDS, SEQUENCES).save(folder / "corpus")
    encode(folder / "corpus", job.arrays)
    recipe = sequence_recipe(
        request.param, len(IDS), size="tiny", steps=40, batch=4, learning_rate=0.02
    )
    recipe.write(job.recipe)
    objective = objective_of(job, Ranks())
    train(objective, Ranks(), folder / "checkpoint.pt", lambda _: None)
    save_file(objective.model.state_dict(), job.weights)
    return job


@pytest.fixture(scope="module")
def network(job: Job) -> Network:
    return load_network(read_recipe(job.recipe), job.weights)


def test_candidates_are_distinct_ranked_and_agree_with_log_probs(network: Network) -> None:
    answers = network.candidates(QUESTIONS, 5)
    values = [[value for value, _ in answer] for answer in answers]
    for answer, again in zip(answers, network.log_probs(QUESTIONS, values), strict=True):
        scores = [score for _, score in answer]
        assert 1 <= len({value for value, _ in answer if type(value) is int}) == len(answer) <= 5
        assert scores == sorted(scores, reverse=True)
        assert scores == pytest.approx(again, abs=1e-4)
        assert np.exp(scores).sum() <= 1 + 1e-5


def test_any_value_has_a_finite_log_prob(network: Network) -> None:
    scores = network.log_probs(QUESTIONS, [[0, -HUGE, HUGE]] * len(QUESTIONS))
    assert np.isfinite(scores).all()
    assert network.log_probs(QUESTIONS[:1], [[]]) == [[]]


def test_answers_do_not_depend_on_the_batch(network: Network) -> None:
    pairs = [(terms[:25], terms[-25:]) for terms in SEQUENCES[-5:]] + [([1] * 90, [2])]
    for answer, asked in [
        (lambda asked: network.log_probs(asked, [[0, 7]] * len(asked)), QUESTIONS),
        (network.follows, pairs),
        (network.embed, SEQUENCES[-5:]),
    ]:
        together = answer(asked)
        assert np.isfinite(together).all()
        alone = np.concatenate([answer([one]) for one in asked])
        np.testing.assert_allclose(together, alone, rtol=1e-4, atol=1e-4)
        assert len(answer([])) == 0


def test_exported_embeddings_equal_those_of_plain_integers(job: Job, network: Network) -> None:
    arrays, recipe = SequenceArrays.open(job.arrays), read_recipe(job.recipe)
    embedder = model_named(job.model).trained_embedder(arrays, recipe, job.weights, Ranks())
    with torch.no_grad():
        exported = embedder(np.arange(len(embedder))).numpy()
    assert exported.shape == (len(SEQUENCES), embedder.width)
    assert exported.dtype == np.float32
    np.testing.assert_allclose(exported, network.embed(SEQUENCES), atol=1e-5)


@pytest.mark.parametrize("count", [2, 5])  # five ranks leave one with nothing
def test_ranks_together_see_what_one_sees(job: Job, count: int) -> None:
    def losses(ranks: Ranks) -> list[list[float]]:
        objective = objective_of(job, ranks)
        model = objective.model.eval()
        terms = [term for step in (0, 39) for term in model(objective.training_batch(step))]
        sum(term.total for term in terms[: len(terms) // 2]).backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        return [[term.total.item(), term.targets] for term in terms]

    shared = np.sum([losses(Ranks(rank, count)) for rank in range(count)], 0)
    np.testing.assert_allclose(shared, losses(Ranks()), rtol=1e-4)


def test_training_reads_no_held_out_sequence(job: Job) -> None:
    def losses(sequences: list[list[int]]) -> list[float]:
        arrays = SequenceArrays.of(Corpus.build(IDS, sequences))
        objective = pretraining(arrays, read_recipe(job.recipe), Ranks())
        model = objective.model.eval()
        return [t.total.item() for step in range(8) for t in model(objective.training_batch(step))]

    altered = [[-x for x in s] if n % 10 < 2 else s for n, s in enumerate(SEQUENCES)]
    assert losses(altered) == losses(SEQUENCES)


def test_bad_questions_and_weights_are_input_errors(
    job: Job, network: Network, tmp_path: Path
) -> None:
    with pytest.raises(InputError, match="Question 2 has 2 unknown"):
        network.candidates([[1, None], [None, None]], 1)
    with pytest.raises(InputError, match="Question 1 has 0 unknown"):
        network.candidates([[1, 2]], 1)
    with pytest.raises(InputError, match="Pair 1 has an empty part"):
        network.follows([([1], [])])
    with pytest.raises(InputError, match="Sequence 1 is empty"):
        network.embed([[]])
    (tmp_path / "cut").write_bytes(job.weights.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        load_network(read_recipe(job.recipe), tmp_path / "cut")


@pytest.mark.parametrize("job", ["bertis"], indirect=True)
def test_bertis_learns_to_continue_a_progression(network: Network) -> None:
    questions = [[*range(20, 20 + 30 * step, step), None] for step in (1, 2, 3)]
    assert [best for [(best, _)] in network.candidates(questions, 1)] == [50, 80, 110]


@pytest.mark.parametrize("name", MODELS)
def test_default_steps_shrink_with_the_data(name: str) -> None:
    few, many, more = (
        sequence_recipe(name, n).optimisation.steps for n in (100, 100_000, 1_000_000)
    )
    assert 0 < few < many == more
