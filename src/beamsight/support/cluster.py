"""This process's place among those that torchrun or SLURM's srun started."""

import os
from typing import Literal, NamedTuple

from beamsight.support.errors import BeamsightError


class Cluster(NamedTuple):
    launcher: Literal["torchrun", "srun"] | None = None
    rank: int = 0
    size: int = 1
    machines: int = 1

    @property
    def per_machine(self) -> int:
        return self.size // self.machines

    def require_alone(self, what: str) -> None:
        if self.launcher:
            raise BeamsightError(f"{what} runs in one process; start it without {self.launcher}")


def cluster() -> Cluster:
    """A batch script that calls no srun is one process, however many tasks it was granted."""
    given = os.environ
    if "TORCHELASTIC_RUN_ID" in given and (size := int(given["WORLD_SIZE"])) > 1:
        return Cluster("torchrun", int(given["RANK"]), size, size // int(given["LOCAL_WORLD_SIZE"]))
    if (size := int(given.get("SLURM_STEP_NUM_TASKS", "1"))) > 1:
        # SLURM writes equal counts as "4(x2)", and others as "3,1".
        if "," in (counts := given.get("SLURM_STEP_TASKS_PER_NODE", "")):
            raise BeamsightError(
                f"srun spread its tasks unevenly over the nodes ({counts}); add --ntasks-per-node"
            )
        return Cluster("srun", int(given["SLURM_PROCID"]), size, int(given["SLURM_STEP_NUM_NODES"]))
    return Cluster()
