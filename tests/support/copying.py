"""Runs a job's tasks in this process, as a worker would, which is many times quicker than starting one."""

import json
from types import SimpleNamespace

from reconciler.execution.attempt import Attempt
from reconciler.formats.statements import with_statements_read
from reconciler.model.resources.jobs import Job, Transformation
from reconciler.model.runs import Order, RunOptions


def attempt(document, urls, root, options=None, settled=()):
    problems, reports = [], []
    origin = SimpleNamespace(problem=lambda message, path: message)
    document = with_statements_read(document, origin, problems)
    assert not problems
    job = {"Job": Job, "Transformation": Transformation}[document["kind"]].model_validate(document)
    order = Order(
        1, 1, job.spec(), RunOptions(**options or {}).dumps(), str(root), urls, {}, job.variables, 0, 0
    )
    Attempt(order._replace(settled=settled), reports.append, ()).run()
    return SimpleNamespace(
        error=reports[-1].error,
        may_be_retried=reports[-1].may_be_retried,
        tasks=list({task.name: task for report in reports for task in report.tasks}.values()),
        log="\n".join(line.message for report in reports for line in report.lines),
    )


class Copy:
    """One job between two databases. A task is given as keywords, and copies the table `t` by default."""

    def __init__(self, source, destination, root):
        self.source, self.destination, self.root = source, destination, root
        self.log = ""

    def attempt(self, *tasks, job=None, options=None, **task):
        tasks = list(tasks) or [task if "query" in task else {"table": "t"} | task]
        document = {"kind": "Job", "name": "copy", "source": "a", "destination": "b", "verbosity": "debug"}
        urls = {"source": self.source.url, "destination": self.destination.url}
        done = attempt(document | {"tasks": tasks} | (job or {}), urls, self.root, options)
        self.log = done.log
        return done

    def run(self, *tasks, **task):
        """Returns how many rows changed."""
        done = self.attempt(*tasks, **task)
        assert done.error is None, f"{done.error}\n{done.log}"
        return sum(result.rows for result in done.tasks)

    def refusal(self, *tasks, **task):
        done = self.attempt(*tasks, **task)
        assert done.error, done.log
        return done.error

    def write_files(self, project, *tasks, **job):
        """The same job as files, for the real command."""
        connections = {"a": self.source.url, "b": self.destination.url}
        documents = [{"kind": "Connection", "name": name, "url": url} for name, url in connections.items()]
        job = {"kind": "Job", "name": "copy", "source": "a", "destination": "b", "tasks": tasks} | job
        project.write("jobs.json", json.dumps([*documents, job]))
