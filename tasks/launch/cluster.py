"""Runs work on the user's Ray cluster. seqtab connects to a cluster, and never starts one."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from seqtab.errors import InputError, RunError, ServerError, bad_input
from seqtab.nn.devices import find_gpus
from seqtab.schemas.project.settings import Scale
from seqtab.tasks.cache.code import source_digest
from seqtab.tasks.launch.torchrun import Node
from seqtab.tasks.tracking.console import warn

_CONNECTING = threading.Lock()
_TIMEOUT_SECONDS = 10


class RayCluster:
    """The cluster at `scale.ray`. It is connected to when it is first used."""

    def __init__(self, scale: Scale) -> None:
        assert scale.ray
        self.address, self.nodes, self.memory = scale.ray, scale.nodes, int(scale.memory)

    @property
    def has_gpus(self) -> bool:
        return any(node.get("GPU") for node in self._resources())

    @contextmanager
    def task_runner(self, gpu: bool) -> Iterator[Any]:
        """Yield a task runner whose tasks each reserve a core, `scale.memory` and maybe a GPU."""
        if (largest := max(node.get("memory", 0) for node in self._resources())) < self.memory:
            problem = f"the cluster's largest node has only {largest / 1e9:.1f} GB for tasks"
            raise bad_input("scale.memory", problem, "Lower it")
        from prefect_ray import RayTaskRunner
        from prefect_ray.context import remote_options

        options = _task_options(1, int(gpu)) | {"memory": self.memory}
        with RayTaskRunner() as runner, remote_options(**options):
            yield runner

    def cancel(self, reference: object) -> None:
        self._ray.cancel(reference, force=True)

    def on_nodes(self, start: Callable[..., None], poll: Callable[[], None]) -> None:
        """Call `start(node=...)` on each of `scale.nodes` whole nodes. One failure ends all."""
        ray = self._ray
        cpus, gpus = self._training_node_size()
        # Reserve all nodes at once, or two runs could each hold a node and wait for the other's.
        group = ray.util.placement_group([{"CPU": cpus, "GPU": gpus}] * self.nodes, "STRICT_SPREAD")
        try:
            if not group.wait(_TIMEOUT_SECONDS):
                warn(f"Waiting for {self.nodes} free nodes of the Ray cluster.")
                ray.get(group.ready())
            strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group)
            options = _task_options(cpus, gpus) | {"scheduling_strategy": strategy}
            remote = ray.remote(max_retries=0, **options)(_on_node)
            arguments = start, self.nodes, source_digest(), gpus > 0
            running = [remote.remote(*arguments) for _ in range(self.nodes)]
            while running:
                done, running = ray.wait(running, timeout=0.25)
                poll()
                if error := next(filter(None, ray.get(done)), None):
                    raise error
        except ray.exceptions.RayError as error:
            raise RunError(f"A node of the Ray cluster failed: {error}") from None
        finally:
            ray.util.remove_placement_group(group)  # this ends whatever still runs in it

    def _training_node_size(self) -> tuple[float, float]:
        """Return the cores and GPUs that each of the `scale.nodes` largest nodes can give."""
        sizes = sorted((node.get("GPU", 0), node.get("CPU", 0)) for node in self._resources())
        # Ranks on CPUs and on GPUs cannot train together, and the recipe was made for GPUs.
        needs_gpus = self.has_gpus
        sizes = [(gpus, cpus) for gpus, cpus in sizes if cpus and (gpus or not needs_gpus)]
        if len(sizes) < self.nodes:
            kind = " with GPUs" if needs_gpus else ""
            problem = f"it is {self.nodes}, but the cluster has {len(sizes)}{kind}"
            raise bad_input("scale.nodes", problem, "Lower it, or add nodes with `ray start`")
        gpus, cpus = map(min, zip(*sizes[-self.nodes :], strict=True))
        return cpus, gpus

    def _resources(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    @cached_property
    def _ray(self) -> Any:
        try:
            import prefect_ray  # noqa: F401
            import ray
        except ModuleNotFoundError:
            cure = "Install seqtab with its extra, as in `pip install '.[ray]'`"
            raise bad_input("scale.ray", "prefect-ray is not installed", cure) from None
        with _CONNECTING:
            if not ray.is_initialized():
                self._check_reachable()
                # Ray replaces the handler of SIGTERM, which is how Prefect cancels a run.
                handler = signal.getsignal(signal.SIGTERM)
                ray.init(self.address, logging_level="ERROR", log_to_driver=False)
                if threading.current_thread() is threading.main_thread():
                    signal.signal(signal.SIGTERM, handler)
        return ray

    def _check_reachable(self) -> None:
        """Fail at once if nothing listens, as Ray itself would keep trying for many minutes."""
        host, _, port = self.address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _TIMEOUT_SECONDS).close()
        except (OSError, OverflowError) as error:
            raise ServerError(
                f"No Ray cluster answers at {self.address} ({error}). "
                "Start one with `ray start --head`, or remove `scale.ray`."
            ) from None


def _task_options(cpus: float, gpus: float) -> dict[str, Any]:
    """Return the options of a task. Ray itself would show every GPU to one that reserves none."""
    hidden = {} if gpus else {"runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}}
    return {"num_cpus": cpus, "num_gpus": gpus, **hidden}


def check_node(digest: str, needs_gpu: bool) -> None:
    """Refuse a node whose code differs from the flow's, or whose reserved GPU torch cannot use."""
    host = socket.gethostname()
    if digest != source_digest():  # its result would be cached under the flow's code
        problem = f"{host} has a different version of seqtab from the flow's"
        raise bad_input("scale.ray", problem, "Install the same version on every node")
    if needs_gpu and not (found := find_gpus()).usable:
        reason = found.problem or "it was built without CUDA, or there is no driver"
        cure = "Install a torch that fits the node's driver, or start the node with `--num-gpus=0`"
        raise bad_input("scale.ray", f"torch cannot use the GPUs of {host} ({reason})", cure)


def _on_node(
    start: Callable[..., None], nodes: int, code: str, needs_gpu: bool
) -> Exception | None:
    """Call `start` on this node of the cluster, and return any error that the user should see."""
    import psutil
    import ray

    address = ray.util.get_node_ip_address()
    interfaces = psutil.net_if_addrs().items()
    names = [name for name, bound in interfaces if any(b.address == address for b in bound)]
    try:
        check_node(code, needs_gpu)
        start(node=Node(nodes, address, *names[:1]))
    except (InputError, RunError) as error:
        return error  # if it were raised, Ray would wrap it in a traceback
    return None
