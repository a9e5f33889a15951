from reconciler.model.resources.jobs import Job


def test_a_default_name_never_takes_one_that_a_task_was_given():
    named = [{"name": name, "fail": name} for name in ("ls", "ls #3")]
    job = Job.model_validate({"kind": "Job", "name": "j", "tasks": [*[{"command": "ls"}] * 2, *named]})
    assert list(job.named_tasks) == ["ls #2", "ls #4", "ls", "ls #3"]
