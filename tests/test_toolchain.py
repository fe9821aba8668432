"""The scripts and settings that set the project up."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from beamsight.perception.detections import Detections

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def bare_path(tmp_path):
    """A folder for the PATH, in which the only Python is a shim that fails."""
    for tool in ("cat", "dirname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / f"python{VERSION}").write_text("#!/bin/sh\necho not selected >&2; exit 127\n")
    (tmp_path / f"python{VERSION}").chmod(0o755)
    return tmp_path


def find_python(path):
    script = ROOT / ".ci/find-python"
    return subprocess.run(script, env={"PATH": str(path)}, capture_output=True, text=True)


def test_a_failing_shim_does_not_hide_the_python_behind_it(bare_path):
    real = bare_path / "later" / f"python{VERSION}"
    real.parent.mkdir()
    real.symlink_to(Path(sys.executable).resolve())
    assert find_python(f"{bare_path}:{real.parent}").stdout == f"{real}\n"


def test_one_line_says_how_to_get_a_missing_python(bare_path):
    done = find_python(bare_path)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and f"needs Python {VERSION}" in line and "install" in line


def test_every_requirement_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f"=={VERSION}.*"
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line.split("==") for line in lines if "==" in line]
    pinned = {canonicalize_name(name): version for name, version in pins}
    extras = project["optional-dependencies"]
    for needed in map(Requirement, project["dependencies"] + extras["teacher"] + extras["dev"]):
        if needed.name != "beamsight":
            assert pinned[canonicalize_name(needed.name)] in needed.specifier


def test_shapes_are_checked_while_the_tests_run():
    with pytest.raises(TypeError, match="size_m"):
        Detections(
            position_m=np.zeros((4, 2)),
            covariance_m2=np.zeros((4, 2, 2)),
            size_m=np.zeros((5, 3)),
            radial_speed_mps=np.zeros(4),
            sensor_m=np.zeros(2),
        )
