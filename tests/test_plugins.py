"""The core finds vendors only through the registry, and works without them."""

import os
import shutil
import subprocess
from pkgutil import resolve_name

import pytest

from reconciler.vendors import PARTS
from tests.support.project import RECONCILE, REPOSITORY


@pytest.mark.parametrize("group", PARTS)
def test_each_part_is_where_the_registry_says(group):
    assert all(map(resolve_name, PARTS[group].values()))


def test_the_core_applies_and_runs_with_the_vendors_removed(tmp_path, outside_ci):
    core, project = tmp_path / "core", tmp_path / "project"
    shutil.copytree(REPOSITORY / "reconciler", core / "reconciler", ignore=shutil.ignore_patterns("vendors"))
    project.mkdir()
    (project / "reconcile.yaml").write_text("name: bare\n")
    (project / "job.yaml").write_text(
        "{kind: Job, name: hello, schedule: {every: 1h}, tasks: [{command: echo hello > said}]}"
    )

    def reconcile(*arguments):
        environment = os.environ | {"PYTHONPATH": str(core)}
        return subprocess.run(
            [*RECONCILE, *arguments], cwd=project, env=environment, capture_output=True, text=True
        )

    for command in (["apply"], ["run", "hello"], ["status"]):
        assert reconcile(*command).returncode == 0
    assert (project / "said").read_text() == "hello\n"
    assert "the formats are native " in reconcile("export", "--format", "matillion").stderr.replace("\n", " ")
