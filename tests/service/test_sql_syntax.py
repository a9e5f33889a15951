import json

import pytest

from tests.support.databases import SERVERS, new_database

SOUND = [
    "CREATE TABLE made (a int); DELETE FROM kept",
    "INSERT INTO made VALUES (1); COMMIT; DROP TABLE kept",
    "CREATE OR REPLACE TABLE other AS (SELECT * FROM made)",
    "SELECT * FROM ${set_later}; SELECT '${run.date}'",
    {"sql": "SELECT IFF(a > 0, 1, 2) FROM made", "dialect": "snowflake"},
]


@pytest.mark.parametrize("kind", SERVERS)
def test_validate_connect_finds_syntax_errors_and_runs_nothing(project, request, tmp_path, kind):
    db = new_database(kind, request, tmp_path)
    db("CREATE TABLE kept (a int)", "INSERT INTO kept VALUES (1)")
    project.write("bad.sql", "SELECT 1;\nSELECT 1 FROM made WHERE WHERE;")
    tasks = [*SOUND, {"sql": "SELEC nope"}, {"file": "bad.sql"}]
    project.write(
        "jobs.yaml",
        f"- {{kind: Connection, name: db, url: '{db.url}'}}\n"
        "- kind: Transformation\n  name: t\n  connection: db\n  tasks:\n"
        + "".join(f"  - {json.dumps(task)}\n" for task in tasks),
    )
    errors = [
        line for line in project.cli("validate", "--connect", code=1).stderr.splitlines() if "yaml:" in line
    ]
    assert [("SELEC" in error, "WHERE" in error) for error in errors] == [(True, False), (False, True)], (
        errors
    )
    assert db("SELECT * FROM kept") == [(1,)]
