"""The linters that need no container engine."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import REPOSITORY


@pytest.mark.parametrize(
    "command",
    [
        "hadolint Dockerfile",
        "check-jsonschema --builtin-schema vendor.compose-spec compose.yaml",
        "kubernetes-validate --strict kubernetes.yaml",
    ],
)
def test_the_cluster_examples_pass_their_linters(command):
    program, *arguments = command.split()
    linter = Path(sys.executable).with_name(program)
    done = subprocess.run(
        [linter, *arguments], cwd=REPOSITORY / "examples/cluster", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
