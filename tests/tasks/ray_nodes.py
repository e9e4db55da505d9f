"""Two Ray nodes on loopback, until this is terminated. It prints their head's address."""

import signal

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    size = {"num_cpus": 1, "memory": 10**9, "object_store_memory": 80 * 10**6}
    cluster = Cluster(initialize_head=True, head_node_args=size | {"include_dashboard": False})
    cluster.add_node(**size)
    print(f"\nhead at {cluster.address}", flush=True)
    signal.pause()
