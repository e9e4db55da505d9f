"""Opens and stages a table's files. Many small ones go in batches, as each has a fixed cost.

A batch is then read like one file that holds all their rows. It also supplies the columns of Hive
partitions, which no file holds.
"""

from seqtab.data.read.batches.grouping import Batch, check_one_table, open_batches
from seqtab.data.read.batches.loading import stage_batch

__all__ = ["Batch", "check_one_table", "open_batches", "stage_batch"]
