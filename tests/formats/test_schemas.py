import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from reconciler.formats.dialects import FILE_WRITERS
from reconciler.formats.schemas import schemas
from reconciler.sources.folder import read_folder
from tests.support.project import REPOSITORY

SCHEMAS = {path.name: json.loads(path.read_text()) for path in (REPOSITORY / "schemas").glob("*.json")}
ROOTS = [path.parent for path in sorted((REPOSITORY / "examples").rglob("reconcile.yaml"))]


def errors(document, name="resources.json"):
    return [error.message for error in Draft202012Validator(SCHEMAS[name]).iter_errors(document)]


def test_the_schemas_are_not_stale():
    assert {name: json.loads(text) for name, text in schemas().items()} == SCHEMAS, "run `make schemas`"


def test_every_field_has_a_description():
    for schema in SCHEMAS.values():
        Draft202012Validator.check_schema(schema)
        for model, definition in schema.get("$defs", {}).items():
            bare = [
                name for name, field in definition.get("properties", {}).items() if "description" not in field
            ]
            assert bare == [], model


@pytest.mark.parametrize(
    "root", [*ROOTS, REPOSITORY / "reconciler/service/templates"], ids=lambda path: path.name
)
def test_every_example_fits_its_schema(root):
    desired = read_folder(root)
    assert list(desired.problems) == []
    assert errors(yaml.safe_load((root / "reconcile.yaml").read_text()), "settings.json") == []
    for file in {declared.origin.file for declared in desired.resources.values()}:
        if file.lower().endswith(tuple(FILE_WRITERS)):  # Matillion writes these, so no editor needs a schema.
            continue
        for document in yaml.safe_load_all((root / file).read_text()):
            assert any(not errors(document, name) for name in SCHEMAS), (file, errors(document))


def test_an_editor_is_told_of_mistakes():
    job = {"kind": "Job", "name": "a"}
    assert errors(job | {"tasks": ["SELECT 1"], "notify": "ops@example.com"}) == []
    assert errors(job | {"schedule": {"mode": "auto", "days": "monday"}}) == []
    assert "'retires' was unexpected" in errors(job | {"retires": 1})[0]
    assert errors({"kind": "Schedule", "name": "a", "cron": "* * * * *"}) == ["'job' is a required property"]


def test_cdata_bodies_have_a_schema():
    job = {"JobName": "a", "BatchSize": 5, "Query#1": "REPLICATE t"}
    assert errors(job, "cdata.json") == errors({"TransformationName": "b"}, "cdata.json") == []
    assert "'Sorce'" in errors(job | {"Sorce": "crm"}, "cdata.json")[0]
