"""Cron as Spring, node-cron, Kubernetes and AWS write it."""

import json
import re

import pytest

from reconciler.model.resources.kinds import parse_spec
from reconciler.sources.folder import read_folder
from reconciler.timing.cron import parse_cron


def write(project, cron, **fields):
    schedule = {"kind": "Schedule", "name": "s", "job": "a", "cron": cron, **fields}
    project.write("jobs.yaml", [{"kind": "Job", "name": "a"}, schedule])


def read(project, cron, **fields):
    write(project, cron, **fields)
    desired = read_folder(project.root)
    assert desired.problems == []
    return next(each.resource for key, each in desired.resources.items() if key.namespace == "Schedule")


@pytest.mark.parametrize(
    ("cron", "spring", "quartz"),
    [
        ("0 0 9 * * 1-5", "0 0 9 * * MON-FRI", "0 0 9 ? * 1-5"),
        ("0 0 9 * * 7", "0 0 9 * * SUN", "0 0 9 ? * 7"),
        ("0 0 9 * * mon,3", "0 0 9 * * MON,WED", "0 0 9 ? * MON,3"),
        ("0 0 9 * * 5#2", "0 0 9 * * FRI#2", "0 0 9 ? * 5#2"),
        ("0 0 9 * * 5L", "0 0 9 * * FRIL", "0 0 9 ? * 5L"),
        ("0 0 9 * * 1/2", "0 0 9 * * MON,WED,FRI,SUN", "0 0 9 ? * 1/2"),
        ("0 0 9 */2 * 2", "0 0 9 */2 * TUE", "0 0 9 */2 * MON"),
    ],
)
def test_six_fields_with_a_weekday_number_are_refused_with_both_spellings(project, cron, spring, quartz):
    write(project, cron)
    (problem,) = project.problems()
    assert re.findall(r"write '(.*?)'", problem) == [spring, quartz]
    assert [read(project, spelling).cron for spelling in (spring, quartz)] == [spring, quartz]

    stored = parse_spec(
        json.dumps({"kind": "Schedule", "name": "s", "job": "a", "cron": cron}, separators=",:")
    )
    assert stored.cron == quartz
    assert vars(parse_cron(quartz).days) == vars(parse_cron(cron).days)


@pytest.mark.parametrize(
    "cron", ["0 0 9 ? * 1-5", "0 0 9 * * MON#2", "0 0 9 * * 1-7", "0 0 9 * * 1-5 2030", "0 0 9 * * */2"]
)
def test_an_expression_with_one_reading_is_kept(project, cron):
    assert read(project, cron).cron == cron


def test_the_form_of_aws_is_read(project):
    assert read(project, "cron(15 10 ? * 6L *)").cron == "0 15 10 ? * 6L *"


@pytest.mark.parametrize("prefix", ["CRON_TZ=Asia/Tokyo", "TZ=Asia/Tokyo", 'CRON_TZ="Asia/Tokyo" '])
def test_a_zone_before_the_expression_wins_over_the_sources_default(project, prefix):
    project.write("reconcile.yaml", {"timezone": "Europe/Paris"})
    schedule = read(project, f"{prefix} 0 9 * * 1-5")
    assert (schedule.cron, schedule.timezone) == ("0 9 * * 1-5", "Asia/Tokyo")
    project.write("jobs.yaml", {"kind": "Job", "name": "a", "schedule": {"cron": f"{prefix} @daily"}})
    assert "00:00 every day (Asia/Tokyo)" in project.plan().changes[1]["effects"][0]


@pytest.mark.parametrize(
    ("cron", "fields", "message"),
    [
        ("0 0 9 * * 0", {}, "write '0 0 9 * * SUN'"),
        ("0 0 9 * * 9", {}, "weekday '9' is not between"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", {"timezone": "UTC"}, "give only one"),
        ("CRON_TZ=Asia/Tokio 0 9 * * *", {}, "did you mean 'Asia/Tokyo'"),
        ("0 12 * * ? *", {}, "write 'cron(0 12 * * ? *)'"),
        ("cron(0 12 * * *)", {}, "AWS's 6 fields"),
        ("rate(5 minutes)", {}, "write `every: 5 minutes`"),
        ("@every 1h30m", {}, "write `every: 1h30m`"),
        ("@reboot", {}, "not one of @yearly"),
    ],
)
def test_other_forms_are_named(project, cron, fields, message):
    write(project, cron, **fields)
    assert message in project.problems()[0]


@pytest.mark.parametrize(
    ("cron", "warnings"), [("*/60 * * * *", 0), ("*/90 * * * *", 1), ("0 0 */48 * * ?", 1)]
)
def test_a_step_that_cron_cannot_keep_is_warned_of(project, cron, warnings):
    write(project, cron)
    assert sum("use `every`" in warning for warning in project.plan().warnings) == warnings


@pytest.mark.parametrize(
    ("cron", "either"), [("0 0 9 1-7 * MON", "0 0 9 1-7 * MON *"), ("0 0 9 13 * 6", "0 0 9 13 * FRI *")]
)
def test_six_fields_that_limit_both_days_are_refused_and_keep_their_times_where_stored(project, cron, either):
    write(project, cron)
    (problem,) = read_folder(project.root).problems
    assert "has two readings" in problem.message
    assert problem.message.endswith(f"write '{either}'")
    stored = parse_spec(json.dumps({"kind": "Schedule", "name": "s", "job": "a", "cron": cron}))
    assert stored.cron == read(project, either).cron
    assert vars(parse_cron(stored.cron).days) == vars(parse_cron(cron).days)
