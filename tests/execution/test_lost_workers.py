import time
from pathlib import Path

import psutil

from tests.support.project import eventually


def test_an_attempt_keeps_its_slot_until_its_commands_are_killed(project):
    script = "echo $$ >> started; sleep 60"
    project.apply([{"kind": "Job", "name": "a", "retries": 1, "tasks": [{"command": script}]}])
    started = project.write("started", "")
    project.watch()
    project.service.start("a")
    command = psutil.Process(int(eventually(started.read_text)))
    keeper = command.parent()
    worker = keeper.parent()
    (sentinel,) = (child for child in worker.children() if child != keeper)
    with Path(f"/proc/{sentinel.pid}/fd/0").open("wb"):  # Keeps it waiting, as a busy machine would.
        worker.kill()
        time.sleep(1.5)
        assert len(started.read_text().split()) == 1
    eventually(lambda: len(started.read_text().split()) == 2)
    assert not command.is_running() or command.status() == psutil.STATUS_ZOMBIE
