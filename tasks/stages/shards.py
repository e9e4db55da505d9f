"""A stage's shards as mapped Prefect tasks: one at a time here, or all at once on Ray."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from prefect import task, unmapped
from prefect.task_runners import ThreadPoolTaskRunner

from seqtab.progress import counted
from seqtab.tasks.cache.code import source_digest
from seqtab.tasks.launch.cluster import RayCluster, check_node
from seqtab.tasks.stages.retries import RETRIED


@task(name="shard", task_run_name="{title}", **RETRIED)
def _shard(title: str, call: Callable[[], Any], code: str, needs_gpu: bool) -> Any:
    check_node(code, needs_gpu)
    return call()


def map_shards(
    cluster: RayCluster | None, work: Callable[[Any], Any], items: Sequence[Any], gpu: bool = False
) -> list[Any]:
    """Call `work`, a partial of a module's function, on each item, as `Capacity.each` does.

    With `gpu`, each call reserves one of the cluster's GPUs, if it has any. Without, it sees none.
    """
    if not items or (len(items) == 1 and not cluster):
        return [work(item) for item in items]
    gpu = gpu and cluster is not None and cluster.has_gpus
    name = getattr(work, "func", work).__name__.replace("_", " ")
    parameters = {
        "title": [f"{name} {number + 1}/{len(items)}" for number in range(len(items))],
        "call": [partial(work, item) for item in items],  # Prefect would rebuild a bare item
        "code": unmapped(source_digest()),
        "needs_gpu": unmapped(gpu),
    }
    place: Any = cluster.task_runner(gpu) if cluster else ThreadPoolTaskRunner(max_workers=1)
    with place as runner:
        futures = runner.map(_shard, parameters)
        try:
            return [future.result() for future in counted("shards", futures, len(items))]
        except BaseException:
            for future in futures if cluster else ():
                assert cluster
                cluster.cancel(future.wrapped_future)
            raise
