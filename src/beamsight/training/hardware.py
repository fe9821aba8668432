"""The devices, processes and threads that a training runs on."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import torch
from lightning.pytorch.plugins import environments
from threadpoolctl import threadpool_limits

from beamsight.support.cluster import Cluster
from beamsight.support.errors import BeamsightError

OFFERED_THREADS = torch.get_num_threads()
"""One for each core, or as many as OMP_NUM_THREADS says."""
LARGE_NETWORK_PARAMETERS = 10_000_000
"""From a ResNet-18 up, one operation lasts long enough to be worth sharing between threads."""


def threads_for(network: torch.nn.Module) -> int:
    """It never depends on the machine's load, since the number of threads changes the rounding."""
    is_large = sum(each.numel() for each in network.parameters()) >= LARGE_NETWORK_PARAMETERS
    return OFFERED_THREADS if is_large else 1


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run the block with `count` threads for torch, and one for NumPy and SciPy."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def trainer_options(cluster: Cluster) -> dict[str, Any]:
    """The arguments of Lightning's `Trainer` that place this process."""
    num_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if 0 < num_gpus < cluster.per_machine:
        raise BeamsightError(
            f"{cluster.launcher} started {cluster.per_machine} processes on a machine where each "
            f"sees {num_gpus} GPU(s); start one for each GPU, and with srun add --gpus-per-node"
        )
    launchers = {"torchrun": environments.TorchElasticEnvironment, "srun": _SrunStep}
    options: dict[str, Any] = {
        "accelerator": "cuda" if num_gpus else "cpu",
        "devices": cluster.per_machine,
        "num_nodes": cluster.machines,
        "plugins": environments.LightningEnvironment(),
    }
    if cluster.launcher:
        options |= {
            "plugins": launchers[cluster.launcher](),
            # A batch may have no use for a head, as when none of its frames has that label.
            "strategy": "ddp_find_unused_parameters_true",
            "sync_batchnorm": num_gpus > 0,
        }
    return options


class _SrunStep(environments.SLURMEnvironment):
    """The tasks of one srun. Lightning's class reads the whole job's, and refuses `srun -n 2`."""

    def __init__(self) -> None:
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1

    @property
    @override
    def main_address(self) -> str:
        first = self.resolve_root_node_address(os.environ.get("SLURM_STEP_NODELIST", "127.0.0.1"))
        return os.environ.get("MASTER_ADDR", first)

    @override
    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    @override
    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """They were read from this step."""
