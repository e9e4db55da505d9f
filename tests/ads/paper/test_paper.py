"""Tests that tie the model to the paper."""

import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import recipe_for

from seqtab.ads.batches import SymbolTargets, SymbolTensors, TokenBatcher
from seqtab.ads.embedders import SymbolEmbedder
from seqtab.ads.losses import sampled_loss
from seqtab.ads.paper.network import PaperNetwork
from seqtab.ads.views import View, split_users, training_view, users_at, whole_view
from seqtab.data.encode.arrays import Arrays
from seqtab.registry import MODELS, model_named
from seqtab.schemas.features import RESERVED
from seqtab.train.ranks import Ranks

USERS = np.arange(12)

PAPER_MODELS = [name for name, entry in MODELS.items() if entry.from_paper]


def setup(folder, name="sequence-tab-mlm", **changes):
    data = Arrays.open(folder)
    recipe = recipe_for(data, name, size="tiny").model_copy(update=changes)
    torch.manual_seed(0)
    return (
        data,
        recipe,
        PaperNetwork(data.layout, recipe).eval(),
        TokenBatcher(data, recipe, Ranks()),
    )


def altered(table, rows, fields):
    """The table with other values in some cells. Fields count symbolic ones first."""
    codes, numbers = table.codes.copy(), table.numbers.copy()
    for row, field in zip(rows, fields, strict=True):
        if field < codes.shape[1]:
            codes[row, field] = RESERVED + (table.codes[row, field] == RESERVED)
        else:
            numbers[row, field - codes.shape[1]] = 7.0
    return dataclasses.replace(table, codes=codes, numbers=numbers)


def of_other(view, **tables):
    """The same view of arrays that have other tables."""
    arrays = dataclasses.replace(view.history.arrays, **tables)
    return view._replace(history=dataclasses.replace(view.history, arrays=arrays))


def all_fields(rows, count):
    return np.repeat(rows, count), np.tile(np.arange(count), len(rows))


def test_equation_8_against_a_direct_computation(arrays):
    data, recipe, model, batcher = setup(arrays, max_events=10)
    p, c = model.positions, model.columns

    def symbols(table, embedders, row):
        for column, embedder in enumerate(embedders):
            code = table.codes[row, column]
            if column in table.bags:
                words, offsets = table.bags[column]
                yield sum(embedder.table[w] for w in words[offsets[code] : offsets[code + 1]])
            else:
                yield embedder.table[code]

    def numbers(table, row):
        pairs = [(0.0, 1.0) if math.isnan(x) else (x, 0.0) for x in table.numbers[row].tolist()]
        return torch.tensor(pairs).flatten()

    expected = []
    for user in USERS:
        tabular = list(symbols(data.static, model.static.symbols, user))
        first, _, second = model.static.numbers
        tabular += [second(first(numbers(data.static, user)).relu()), model.cls]
        expected += [p[0] + c[i] + r for i, r in enumerate(tabular, 1)]
        latest = range(data.offsets[user], data.offsets[user + 1])[-10:]
        for i, row in enumerate(latest, 1):
            fields = [*symbols(data.events, model.events.symbols, row), numbers(data.events, row)]
            expected.append(p[i] + c[0] + torch.cat(fields))

    assert data.lengths[USERS].min() < 10 < data.lengths[USERS].max()
    tokens = model.tokens(batcher.inputs(whole_view(data, recipe, USERS)))
    torch.testing.assert_close(tokens, torch.stack(expected))


def test_equation_10_against_a_direct_computation(arrays):
    _, _, model, batcher = setup(arrays)
    batch = batcher.batch(USERS, step=3)
    q = model.embed(batch.inputs).detach().double()
    first, second = q[: len(USERS)], q[len(USERS) :]
    assert not torch.allclose(first, second)
    expected = 0.0
    for i in USERS:
        positive = math.exp(first[i] @ second[i])
        negatives = sum(math.exp(first[i] @ first[other]) for other in USERS if other != i)
        expected -= math.log(positive / (positive + negatives))
    term = model(batch)[-1]
    assert (term.name, term.targets) == ("contrast", len(USERS))
    assert term.total.item() == pytest.approx(expected, rel=1e-4)


def test_each_kind_of_field_has_the_papers_head(arrays):
    data, recipe, model, batcher = setup(arrays, softmax_up_to=20)
    assert data.layout.events.names[:4] == ["query", "placement", "product", "price"]
    assert model.event_heads.sampled == [True, False, True]
    view, batch = training_view(data, recipe, USERS, 0), batcher.batch(USERS, 0)
    is_event = np.concatenate([np.arange(n + 4) >= 4 for n in view.history.lengths])
    hidden = model.outputs(batch.inputs)[is_event][view.event_masked]
    rows = view.history.events[view.event_masked]
    losses = {term.name: term.total for term in model(batch)}

    log_p = model.event_heads.symbols[1](hidden).log_softmax(1)
    entropy = -log_p[np.arange(len(rows)), data.events.codes[rows, 1]].sum()
    torch.testing.assert_close(losses["events/placement"], entropy)
    error = model.event_heads.numbers[0](hidden)[:, 0] - torch.tensor(data.events.numbers[rows, 0])
    torch.testing.assert_close(losses["events/price"], error.square().sum())


def test_sampled_negatives_are_dot_products_without_the_true_value():
    embed, guess = SymbolEmbedder(9, 4), torch.randn(1, 4)
    asked = SymbolTargets(
        None, SymbolTensors(torch.tensor([5])), SymbolTensors(torch.tensor([3, 5, 8]))
    )
    expected = -(guess @ embed.table[[5, 3, 8]].T).log_softmax(1)[:, 0]
    torch.testing.assert_close(sampled_loss(guess, asked, embed), expected)


def test_a_masked_value_cannot_reach_its_own_prediction(arrays):
    data, recipe, model, batcher = setup(arrays)
    both, history = training_view(data, recipe, USERS, 0), whole_view(data, recipe, USERS).history
    view = View(history, both.event_masked[: len(history.events)], both.static_masked[: len(USERS)])
    assert view.event_masked.any() and view.static_masked.any(0).all()

    def outputs(**tables):
        return model.outputs(batcher.inputs(of_other(view, **tables)))

    def with_events(chosen):
        return altered(
            data.events, *all_fields(view.history.events[chosen], data.layout.events.fields)
        )

    def with_static(chosen):
        return altered(data.static, *np.nonzero(chosen))

    before = model.outputs(batcher.inputs(view))
    hidden = {"events": with_events(view.event_masked), "static": with_static(view.static_masked)}
    assert torch.equal(outputs(**hidden), before)
    assert not torch.allclose(outputs(events=with_events(~view.event_masked)), before)
    assert not torch.allclose(outputs(static=with_static(~view.static_masked)), before)


def test_a_masked_attribute_is_predicted_by_its_own_token(arrays):
    data, recipe, _, batcher = setup(arrays)
    view, targets = training_view(data, recipe, USERS, 0), batcher.batch(USERS, 0).static
    starts = np.cumsum(view.history.lengths + 4) - view.history.lengths - 4
    for field, (target, token) in enumerate(
        zip([*targets.symbols, *targets.numbers], [0, 1, 2, 2, 2], strict=True)
    ):
        assert target.tokens.tolist() == (starts[view.static_masked[:, field]] + token).tolist()


def test_gpt_cannot_see_ahead(arrays):
    data, recipe, model, batcher = setup(arrays, "sequence-gpt")
    user = np.array([np.argmax(data.lengths)])
    rows, batch = whole_view(data, recipe, user).history.events, batcher.batch(user, 0)
    asked = batch.events.symbols[1]
    assert asked.truth.codes.tolist() == data.events.codes[rows, 1].tolist()

    events = altered(data.events, *all_fields(rows[5:], data.layout.events.fields))
    other = TokenBatcher(dataclasses.replace(data, events=events), recipe, Ranks()).batch(user, 0)
    before, after = (model.outputs(b.inputs)[asked.tokens] for b in (batch, other))
    assert torch.equal(before[:6], after[:6])  # the prediction of event 5 is among them
    assert not torch.allclose(before[6], after[6])
    torch.testing.assert_close(model.embed(batch.inputs)[0], model.outputs(batch.inputs)[-1])


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_an_embedding_does_not_depend_on_its_batch(arrays, name):
    data, recipe, model, batcher = setup(arrays, name)

    def embed(users):
        return model.embed(batcher.inputs(whole_view(data, recipe, users)))

    alone = torch.cat([embed(USERS[i : i + 1]) for i in USERS])
    torch.testing.assert_close(embed(np.arange(data.users)[::-1].copy()).flip(0)[:12], alone)


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_only_the_tabular_model_reads_attributes(arrays, name):
    data, recipe, model, batcher = setup(arrays, name)
    static = altered(data.static, *all_fields(USERS, data.layout.static.fields))
    view = whole_view(data, recipe, USERS)
    other = of_other(view, static=static)
    same = torch.equal(model.embed(batcher.inputs(view)), model.embed(batcher.inputs(other)))
    assert same == (name != "sequence-tab-mlm")


def test_a_fifth_is_masked_as_a_function_of_seed_step_and_user(arrays):
    data, recipe, _, _ = setup(arrays)
    plan = model_named(recipe.name).describe(data, recipe)
    assert plan.masked_events == pytest.approx(0.2, abs=0.01)
    assert plan.masked_static == pytest.approx(0.2, abs=0.015)

    def mask(users, step):
        return training_view(data, recipe, np.array(users), step).event_masked[: data.lengths[5]]

    assert np.array_equal(mask([5], 2), mask([5, 9, 1], 2))
    assert not np.array_equal(mask([5], 2), mask([5], 3))


def test_an_epoch_reads_every_training_user_and_no_other():
    recipe = recipe_for(SimpleNamespace(users=103), "sequence-mlm", batch=10)
    training, validation = split_users(103, seed=0)
    batches = [users_at(step, training, recipe) for step in range(10)]
    assert all(len(set(batch)) == 10 for batch in batches)
    assert set(np.concatenate(batches)) == set(range(103)) - set(validation)


def test_size_paper_is_the_papers_setting():
    recipe = recipe_for(SimpleNamespace(users=4096 * 100 + 1024), "sequence-tab-mlm", size="paper")
    shape, plan = recipe.encoder, recipe.optimisation
    assert (recipe.max_events, recipe.mask_rate, recipe.output) == (100, 0.2, 128)
    assert (shape.blocks, shape.heads, shape.width) == (4, 8, 256)
    assert (plan.optimiser, plan.learning_rate, plan.batch, plan.steps) == ("adam", 2e-4, 4096, 300)
    assert (plan.schedule, plan.clip) == ("constant", None)
