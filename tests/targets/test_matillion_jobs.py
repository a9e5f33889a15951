import json

import pytest

from reconciler.model.resources.resource import OnConflict
from tests.support.matillion import caller, component, envelope, job, script
from tests.support.project import actions
from tests.support.stubs import CREDENTIALS, MatillionStub, matillion_schedule

JOBS = "version/name/default/job"


@pytest.fixture
def stub():
    with MatillionStub() as made:
        made.jobs["default"] = []
        yield made


def test_what_is_named_goes_first_and_is_deleted_last(stub, deploy, project):
    secret = job("stays", component("Query", "Database Query", {"Password": "hunter22"}))
    jobs = [caller("outer", "inner"), script("inner", path=["Sales"]), secret]
    project.write("a.json", envelope(matillion_schedule("s", jobName="outer"), *jobs))
    assert deploy(stub.url).made == "4 create"
    assert stub.job_objects == {each["info"]["name"]: each for each in jobs}
    assert stub.jobs["default"][-1] == "outer" and stub.writes()[-1] == "POST schedule/import"
    assert deploy(stub.url).changes == []
    project.write("a.json", envelope(secret))
    assert deploy(stub.url).made == "3 delete"
    assert stub.writes()[4:] == [
        "POST schedule/name/s/delete",
        f"POST {JOBS}/name/outer/delete",
        f"POST {JOBS}/name/inner/delete",
    ]


def test_a_job_that_is_not_ours_is_replaced_only_on_request(stub, deploy, project):
    stub.add_job(script("a", "SELECT 'theirs'"))
    project.write("a.json", envelope(script("a")))
    assert actions(deploy(stub.url)) == [("conflict", "a")]
    assert actions(deploy(stub.url, on_conflict=OnConflict.SKIP)) == [("skip", "a")]
    assert deploy(stub.url, on_conflict=OnConflict.OVERWRITE).made == "1 update"
    assert (stub.writes(), stub.job_objects) == ([f"POST {JOBS}/import"], {"a": script("a")})


def test_jobs_that_call_each_other_are_deployed(stub, deploy, project):
    project.write("a.json", envelope(caller("a", "b"), caller("b", "a")))
    assert deploy(stub.url).made == "2 create"


def test_an_edit_in_our_yaml_keeps_the_layout_and_the_passwords(stub, deploy, project):
    def version(number):
        return script("a", f"CREATE USER u{number} PASSWORD 'hunter22'", first_id=70, path=["Sales"])

    stub.add_job(version(1))
    project.cli("export", "--target", stub.url, "--out", ".", **CREDENTIALS)
    for number in (1, 2):
        text = (project.root / "jobs.yaml").read_text()
        assert "hunter22" not in text
        assert deploy(stub.url, text.replace(f"u{number}", f"u{number + 1}")).made == "1 update"
        assert stub.job_objects == {"a": version(number + 1)}


def test_an_export_keeps_a_file_of_the_git_integration_in_its_form(stub, deploy, project):
    def in_git(theirs):
        del theirs["jobObject"]["JobType"], theirs["info"]["id"]
        return {"job": theirs["jobObject"], "info": theirs["info"]}

    path = project.write("ROOT/a.ORCHESTRATION", in_git(script("a")))
    deploy(stub.url)
    stub.add_job(script("a", "SELECT 2"))
    project.cli("export", "--target", stub.url, "--out", ".", **CREDENTIALS)
    assert json.loads(path.read_text()) == in_git(script("a", "SELECT 2"))
    assert deploy(stub.url).changes == []
