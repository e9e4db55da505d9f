"""The program that carries out a job, under torchrun or alone: `python -m seqtab.train JOB`."""

import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from seqtab.interpreter import collect_garbage_less_often
from seqtab.train.lifeline import exit_with_launcher


def main() -> None:
    exit_with_launcher()  # first, because torch takes seconds to load
    collect_garbage_less_often()
    from torch.distributed.elastic.multiprocessing.errors import record

    record(_work)()  # writes an exception to error.json, where the launcher looks for it


def _work() -> None:
    from torch.distributed import is_torchelastic_launched

    from seqtab.schemas.training import Job
    from seqtab.train.jobs import do
    from seqtab.train.ranks import Ranks, join_process_group

    job = Job.read(Path(sys.argv[1]))
    group: AbstractContextManager[Ranks]
    if not is_torchelastic_launched():
        group = nullcontext(Ranks.alone())
    elif job.action == "export":
        # Its ranks exchange nothing. In a group, an early one would time out waiting for the last.
        group = nullcontext(Ranks.of_environment())
    else:
        group = join_process_group()
    with group as ranks:
        if ranks.rank == 0:
            notices = logging.FileHandler(job.notices, encoding="utf-8")
            logging.getLogger("seqtab").addHandler(notices)
        do(job, ranks)


if __name__ == "__main__":
    main()
