"""What torchrun starts on each rank: `torchrun --standalone -m seqtab.train job.json`."""

import logging
import sys
from pathlib import Path

from seqtab.train.lifeline import hold_on


def main() -> None:
    hold_on()  # before the seconds that torch takes to load
    from torch.distributed.elastic.multiprocessing.errors import record

    record(_work)()


def _work() -> None:
    from seqtab.schemas.training import Job
    from seqtab.train.jobs import do
    from seqtab.train.ranks import joined

    job = Job.read(Path(sys.argv[1]))
    with joined() as ranks:
        if ranks.rank == 0:
            logging.getLogger("seqtab").addHandler(
                logging.FileHandler(job.notices, encoding="utf-8")
            )
        do(job, ranks)


if __name__ == "__main__":
    main()
