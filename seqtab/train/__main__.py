"""What torchrun starts on each rank: `torchrun --standalone -m seqtab.train job.json`."""

import sys
from pathlib import Path

from torch.distributed.elastic.multiprocessing.errors import record

from seqtab.schemas.training import Job
from seqtab.train.jobs import do
from seqtab.train.ranks import joined


@record
def main() -> None:
    job = Job.read(Path(sys.argv[1]))
    with joined() as ranks:
        do(job, ranks)


if __name__ == "__main__":
    main()
