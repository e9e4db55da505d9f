"""Generates the thesis's synthetic sequences: constant, periodic, ascending and descending."""

from random import Random

from seqtab.bertis.corpus import Corpus
from seqtab.schemas.project.synthetic import Synthetic


def corpus_of(settings: Synthetic) -> Corpus:
    ids = [f"synthetic-{number}" for number in range(settings.count)]
    return Corpus.build(ids, generate(settings))


def generate(settings: Synthetic) -> list[list[int]]:
    """Return shuffled sequences, in which each kind has its share to the nearest sequence."""
    # Unlike NumPy's generators, this one draws integers of any size.
    rng = Random(settings.seed)
    count = settings.count
    constant = round(count * settings.constant_fraction)
    repeating = round(count * (settings.constant_fraction + settings.periodic_fraction))
    descending = round((count - repeating) * settings.descending_fraction)
    sequences = [[_term(settings, rng)] * settings.length for _ in range(constant)]
    sequences += [_periodic(settings, rng) for _ in range(repeating - constant)]
    sequences += [_ascending(settings, rng)[::-1] for _ in range(descending)]
    sequences += [_ascending(settings, rng) for _ in range(count - repeating - descending)]
    rng.shuffle(sequences)
    return sequences


def _term(settings: Synthetic, rng: Random) -> int:
    return rng.randint(settings.min_value, settings.max_value)


def _periodic(settings: Synthetic, rng: Random) -> list[int]:
    period = rng.randint(settings.min_period, settings.max_period)
    while True:
        cycle = [_term(settings, rng) for _ in range(period)]
        # A cycle that equals a rotation of itself has a shorter period than was asked for.
        if all(cycle != cycle[shift:] + cycle[:shift] for shift in range(1, period)):
            return [cycle[i % period] for i in range(settings.length)]


def _ascending(settings: Synthetic, rng: Random) -> list[int]:
    steps = settings.length - 1
    step = rng.randint(1, (settings.max_value - settings.min_value) // steps)
    start = rng.randint(settings.min_value, settings.max_value - steps * step)
    return [start + i * step for i in range(settings.length)]
