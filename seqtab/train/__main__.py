"""The program that torchrun starts on each rank: `torchrun -m seqtab.train job.json`."""

import logging
import sys
from pathlib import Path

from seqtab.train.lifeline import exit_with_launcher


def main() -> None:
    exit_with_launcher()  # first, because torch takes seconds to load
    from torch.distributed.elastic.multiprocessing.errors import record

    record(_work)()  # writes an exception to error.json, where the launcher looks for it


def _work() -> None:
    from seqtab.schemas.training import Job
    from seqtab.train.jobs import do
    from seqtab.train.ranks import join_process_group

    job = Job.read(Path(sys.argv[1]))
    with join_process_group() as ranks:
        if ranks.rank == 0:
            notices = logging.FileHandler(job.notices, encoding="utf-8")
            logging.getLogger("seqtab").addHandler(notices)
        do(job, ranks)


if __name__ == "__main__":
    main()
