"""All that a killed training needs in order to go on, in one file without pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from beamsight.runtime.folder import CHECKPOINT
from beamsight.support.outputs import replacing_file


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    key: str
    """Of the data and the settings. A file that was written for others is passed over."""

    def write(self, tensors: Mapping[str, Mapping[str, Tensor]], facts: dict[str, Any]) -> None:
        """`tensors` are by group and name, and `facts` suit JSON."""
        flat = {
            f"{group}/{name}": tensor.detach().cpu().clone().contiguous()
            for group, members in tensors.items()
            for name, tensor in members.items()
        }
        with replacing_file(self.path, CHECKPOINT) as draft:
            draft.write_bytes(save(flat, {"key": self.key, "facts": json.dumps(facts)}))

    def read(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]] | None:
        tensors: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                if (file.metadata() or {}).get("key") != self.key:
                    return None
                for full_name in file.keys():  # noqa: SIM118
                    group, _, name = full_name.partition("/")
                    tensors.setdefault(group, {})[name] = file.get_tensor(full_name).clone()
                return tensors, json.loads(file.metadata()["facts"])
        except OSError, SafetensorError:
            return None
