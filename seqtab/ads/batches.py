"""Turns views into tensors. Masking happens here, so a masked value never enters the model."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqtab.ads.features.histories import Floats
from seqtab.ads.views import View, negatives_at, training_view
from seqtab.data.encode.arrays import Arrays, EncodedTable
from seqtab.data.ragged import Ints, offsets_of, positions_of
from seqtab.nn.transfer import to_device
from seqtab.schemas.features import MASKED
from seqtab.schemas.recipes import Recipe
from seqtab.train.ranks import Ranks


class SymbolTensors(NamedTuple):
    """One symbolic column of some rows. Text brings the bags of its distinct values."""

    codes: Tensor  # [rows]
    bag_of: Tensor | None = None  # [rows] index into `bag_offsets`
    words: Tensor | None = None
    bag_offsets: Tensor | None = None


class RowTensors(NamedTuple):
    """The fields of some events, or the attributes of some users."""

    symbols: list[SymbolTensors]
    numbers: Tensor  # [rows, numeric columns, 2]: the value, and 0 present, 1 missing, -1 masked


class TokenInputs(NamedTuple):
    """The transformer's input. A sequence is the user's attributes, then [CLS], then the events."""

    events: RowTensors
    static: RowTensors | None
    positions: Tensor  # [events] 1 for the oldest
    lengths: Tensor  # [sequences] in tokens; it stays on the CPU
    order: Tensor  # [tokens] index into all leading tokens followed by all event tokens
    readout: Ints  # [sequences] the token whose output is the embedding


class SymbolTargets(NamedTuple):
    tokens: Tensor  # [targets] the token that predicts each
    truth: SymbolTensors
    negatives: SymbolTensors


class NumberTargets(NamedTuple):
    tokens: Tensor
    truth: Tensor


class Targets(NamedTuple):
    """The values to predict, with an entry for each column."""

    symbols: list[SymbolTargets]
    numbers: list[NumberTargets]


class TokenBatch(NamedTuple):
    inputs: TokenInputs
    read: Ints  # the tokens whose outputs a loss needs
    events: Targets
    static: Targets | None
    users: int  # over all ranks
    ranks: Ranks


class TokenBatcher:
    def __init__(self, arrays: Arrays, recipe: Recipe, ranks: Ranks, leading: int = 1) -> None:
        """`leading` counts the tokens before the events that are not attributes."""
        self.arrays, self.recipe, self.ranks = arrays, recipe, ranks
        static = arrays.layout.static
        self.has_static = recipe.static and static.fields > 0
        self.leading = leading + (len(static.symbolic) + bool(static.numeric)) * self.has_static

    def batch(self, users: Ints, step: int) -> TokenBatch:
        """Return this rank's share of `users`, with its targets."""
        view = training_view(self.arrays, self.recipe, users[self.ranks.share(len(users))], step)
        inputs, (starts, event_tokens), static = self.inputs(view), self._tokens(view), None
        read = np.full(len(inputs.order), self.recipe.objective == "next")
        read[inputs.readout] = read[event_tokens[view.event_masked]] = True
        if self.has_static:
            symbolic = len(self.arrays.layout.static.symbolic)
            # All numerics share the token after the symbolic ones.
            asked = [
                (np.flatnonzero(masked), starts[masked] + min(field, symbolic))
                for field, masked in enumerate(view.static_masked.T)
            ]
            read[np.concatenate([tokens for _, tokens in asked])] = True
            static = self._targets(
                self.arrays.static,
                view.history.users,
                view.history.static_numbers,
                asked,
                negatives_at(step, self.arrays, self.recipe)[1],
            )
        return TokenBatch(
            inputs,
            np.flatnonzero(read),
            self.event_targets(view, step),
            static,
            len(users),
            self.ranks,
        )

    def event_targets(self, view: View, step: int) -> Targets:
        _, event_tokens = self._tokens(view)
        if self.recipe.objective == "next":
            chosen, tokens = np.arange(len(event_tokens)), event_tokens - 1
        else:
            chosen, tokens = np.flatnonzero(view.event_masked), event_tokens[view.event_masked]
        negatives, _ = negatives_at(step, self.arrays, self.recipe)
        asked = [(chosen, tokens)] * self.arrays.layout.events.fields
        return self._targets(
            self.arrays.events, view.history.events, view.history.numbers, asked, negatives
        )

    def inputs(self, view: View) -> TokenInputs:
        history = view.history
        starts, event_tokens = self._tokens(view)
        leading_tokens = (starts[:, None] + np.arange(self.leading)).ravel()
        order = np.empty(len(leading_tokens) + len(event_tokens), np.int64)
        order[np.concatenate([leading_tokens, event_tokens])] = np.arange(len(order))
        readout, static = starts + self.leading - 1, None
        if self.recipe.objective == "next":
            readout = readout + history.lengths
        if self.has_static:
            static = self._rows(
                history.arrays.static, history.users, history.static_numbers, view.static_masked
            )
        return TokenInputs(
            self._rows(
                history.arrays.events, history.events, history.numbers, view.event_masked[:, None]
            ),
            static,
            self.tensor(positions_of(history.lengths) + 1),
            torch.from_numpy(history.lengths + self.leading),
            self.tensor(order),
            readout,
        )

    def _tokens(self, view: View) -> tuple[Ints, Ints]:
        """Return where each sequence starts among the batch's tokens, and where each event is."""
        events = np.arange(len(view.event_masked)) + (view.history.owners + 1) * self.leading
        return offsets_of(view.history.lengths + self.leading)[:-1], events

    def _rows(
        self, table: EncodedTable, rows: Ints, values: Floats, masked: NDArray[np.bool_]
    ) -> RowTensors:
        symbolic = table.codes.shape[1]
        masked = np.broadcast_to(masked, (len(rows), symbolic + table.numbers.shape[1]))
        codes = np.where(masked[:, :symbolic], MASKED, table.read(rows))
        state = np.where(masked[:, symbolic:], np.float32(-1), np.isnan(values))
        return RowTensors(
            [self._symbols(table, column, codes[:, column]) for column in range(symbolic)],
            self.tensor(np.stack([np.where(state == 0, values, 0), state], -1)),
        )

    def _symbols(self, table: EncodedTable, column: int, codes: np.ndarray) -> SymbolTensors:
        codes = codes.astype(np.int64)
        if column not in table.bags:
            return SymbolTensors(self.tensor(codes))
        distinct, bag_of = np.unique(codes, return_inverse=True)
        words, offsets = table.bags[column].take(distinct)
        return SymbolTensors(*map(self.tensor, (codes, bag_of, words.astype(np.int64), offsets)))

    def _targets(
        self,
        table: EncodedTable,
        indices: Ints,
        numbers: Floats,
        asked: list[tuple[Ints, Ints]],
        negatives: Ints,
    ) -> Targets:
        """For each field, `asked` has positions in `indices` and `numbers`, and their tokens."""
        symbolic = table.codes.shape[1]
        symbols = [
            SymbolTargets(
                self.tensor(tokens),
                self._symbols(table, column, table.codes[indices[rows], column]),
                self._symbols(table, column, table.codes[negatives, column]),
            )
            for column, (rows, tokens) in enumerate(asked[:symbolic])
        ]
        numeric = []
        for column, (rows, tokens) in enumerate(asked[symbolic:]):
            truth = numbers[rows, column]
            known = ~np.isnan(truth)
            numeric.append(NumberTargets(self.tensor(tokens[known]), self.tensor(truth[known])))
        return Targets(symbols, numeric)

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.ranks.device)
