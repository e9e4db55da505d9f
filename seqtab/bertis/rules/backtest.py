"""Measures a rule that has no parameters by trying it on the known terms near the gap."""

from collections.abc import Callable, Iterator

from seqtab.bertis.rules.proposal import Proposal, Support

MaskedTerms = list[int | None]  # None is the gap
TermPredictor = Callable[[int], int | None]  # predicts the term at an index from the others

_TRIALS = 12
_REACH = 48  # trials stay closer to the gap than this


def backtest(
    terms: MaskedTerms, predict: TermPredictor, rule: str, variant: str, patience: int = _TRIALS
) -> Iterator[Proposal]:
    """Propose the predicted term, unless failures ever lead successes by more than `patience`."""
    gap = terms.index(None)
    value = predict(gap)
    if value is None:
        return
    outcomes: list[bool] = []
    hits = set()
    for step in range(2, 2 * _REACH):
        index = gap + (step // 2 if step % 2 else -(step // 2))  # -1, 1, -2, 2, ...
        if 0 <= index < len(terms) and (guess := predict(index)) is not None:
            outcomes.append(guess == terms[index])
            if outcomes[-1]:
                hits.add(guess)
            patience += 1 if outcomes[-1] else -1
            if patience < 0:
                return
            if len(outcomes) == _TRIALS:
                break
    votes = sum(outcomes)
    support = Support(
        confirmed=[*outcomes, False].index(False),
        votes=votes,
        against=len(outcomes) - votes,
        bits=float(sum(min(hit.bit_length(), 32) + 1 for hit in hits)),
    )
    yield Proposal(value, rule, support, variant)
