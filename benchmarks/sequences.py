"""Measures a model of integer sequences: how often it confirms noise, and how fast it answers.

    python benchmarks/sequences.py runs/oeis/bertis/model ../shared/data --baseline OLD OLD_MODEL

OLD is a checkout of another version, and OLD_MODEL a model that it trained on the same data.
Both versions then answer the random sample with `seqtab predict`, in turns.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

import seqtab

KINDS = ("terms", "sorted terms", "walk", "rising walk", "walk of a walk")


def noise(count: int, seed: int) -> Iterator[tuple[str, list[int | None]]]:
    """Yield random questions of 8 to 60 terms. Half ask for the next term, and half have a gap."""
    random = Random(seed)
    for number in range(count):
        kind, size = KINDS[number % len(KINDS)], random.choice([1, 2, 3, 9, 100, 10**4, 10**9])
        low = -size if kind.startswith("walk") else 0
        length = random.randint(8, 60)
        terms = [random.randint(low, size) for _ in range(length)]
        if kind == "sorted terms":
            terms = sorted(random.sample(range(length * (size + 1)), length))
        for _ in range(kind.count("walk")):
            terms = list(accumulate(terms))
        gap = length - 1 if random.random() < 0.5 else random.randrange(length)
        yield kind, [*terms[:gap], None, *terms[gap + 1 :]]


def confirmed_noise(folder: Path, count: int) -> None:
    model, confirmed = seqtab.load(folder), Counter[str]()
    for kind, question in noise(count, seed=0):
        confirmed[kind] += model.candidates(question, 1)[0].confirmed
    print(f"Confirmed among {count:,} random sequences: {confirmed.total()} {dict(confirmed)}")


def answer(checkout: Path, model: Path, questions: Path) -> tuple[float, float]:
    """Return the wall and CPU seconds of one `seqtab predict`."""
    code = "import sys; from seqtab.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "predict", model, questions, "-o", f"{questions}.out"]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(command, check=True, cwd=checkout, env=os.environ | {"PYTHONPATH": "."})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - start, sum(after[:2]) - sum(before[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--baseline", type=Path, nargs=2, metavar=("CHECKOUT", "MODEL"))
    parser.add_argument("--noise", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    confirmed_noise(options.model, options.noise)
    if not options.baseline:
        return
    lines = (options.data / "oeis/random_sample.txt").read_text().split()
    sides = options.baseline, (Path(__file__).parents[1], options.model)
    with tempfile.TemporaryDirectory() as folder:
        questions = Path(folder, "questions.txt")
        questions.write_text("".join(f"{line.rpartition(',')[0]},?\n" for line in lines))
        for _ in range(options.rounds):
            old, new = (answer(checkout, model.absolute(), questions) for checkout, model in sides)
            for name, before, after in zip(("Wall", "CPU"), old, new, strict=True):
                print(
                    f"{name}: {before:.1f} s, then {after:.1f} s, a ratio of {after / before:.2f}"
                )


if __name__ == "__main__":
    main()
