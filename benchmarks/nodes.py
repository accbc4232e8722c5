"""Several real Ray nodes on this machine, on loopback. Their CPUs and GPUs are only Ray's bookkeeping."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from ray.cluster_utils import Cluster

from sweep.local_ray import confined


@contextmanager
def head_without_cpus() -> Iterator[Cluster]:
    with confined() as folder, patch.dict(os.environ, RAY_TMPDIR=folder):
        cluster = Cluster(shutdown_at_exit=False)
        try:
            cluster.add_node(num_cpus=0, include_dashboard=False)
            yield cluster
        finally:
            cluster.shutdown()
