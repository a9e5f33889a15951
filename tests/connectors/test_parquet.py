import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet


@pytest.fixture
def copy(between, tmp_path):
    copy = between("parquet", "duckdb")

    def save(values, **options):
        path = next(tmp_path.glob("parquet*")) / "t.parquet"
        parquet.write_table(pa.table({"v": values}), path, **options)

    copy.save = save
    return copy


def test_half_floats_are_exact(copy):
    copy.save(pa.array([0.0999755859375, None, 65504.0]).cast(pa.float16()))
    copy.run()
    assert copy.destination("FROM t") == [(0.0999755859375,), (None,), (65504.0,)]


def test_old_timestamps_keep_far_dates_and_never_lose_nanoseconds(copy):
    moments = [datetime(9999, 12, 31, 3, 4, 5, 678901), None, datetime(1, 1, 1)]
    copy.save(pa.array(moments), use_deprecated_int96_timestamps=True, store_schema=False)
    copy.run()
    assert copy.destination("FROM t") == [(moment,) for moment in moments]

    copy.save(pa.array([1_000_000_001], pa.timestamp("ns")), use_deprecated_int96_timestamps=True)
    assert "types: {v: text}" in copy.refusal(to="u")
    copy.run(to="u", types={"v": "text"})
    assert copy.destination("FROM u") == [("1970-01-01 00:00:01.000000001",)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([b"\0\xff", None]), ["\\x00ff", None]),
        (pa.array([float("nan"), float("-inf"), 0.5]), ["NaN", "-Infinity", 0.5]),
        (pa.array([2_932_897, -719_163], pa.date32()), ["10000-01-01", "0000-12-31"]),
        (pa.array([1], pa.timestamp("ns", "Europe/Paris")), ["1970-01-01 00:00:00.000000001+00:00"]),
        (pa.array([Decimal("0.0000001")]), ["0.0000001"]),
        (pa.array([-1500], pa.duration("ms")), ["-PT1.500000S"]),
        (pa.array([{"a": [1], "b": None}, None]), [{"a": [1], "b": None}, None]),
        (pa.array([[(1, "x")], None, []], pa.map_(pa.int8(), pa.string())), [[[1, "x"]], None, []]),
    ],
)
def test_nested_values_are_valid_json(copy, values, expected):
    copy.save(pa.ListArray.from_arrays([0, len(values)], values))
    copy.run()
    ((text,),) = copy.destination("FROM t")
    assert json.loads(text, parse_constant=pytest.fail) == expected


def test_our_notes_in_a_folder_below_the_root_are_no_resources(project):
    project.write("data/t.csv", "id\n1\n")
    project.write(
        "jobs.yaml",
        """
        - {kind: Connection, name: a, url: "file://data"}
        - {kind: Connection, name: b, url: "file://out"}
        - {kind: Job, name: copy, source: a, destination: b, tasks: [{table: t}]}
        """,
    )
    project.cli("apply")
    project.cli("run", "copy")
    assert (project.root / "out/_reconcile/t.parquet.json").exists()
    project.cli("plan")


def test_a_folder_of_parts_is_not_passed_over(between):
    copy = between("parquet", "sqlite")
    copy.source.put("t", {"id": "bigint"}, [(1,)])
    Path(copy.source.path, "events.parquet").mkdir()
    assert "events.parquet is a folder of parts" in copy.refusal(table="*")
    copy.run(table="*", exclude="events")
    assert copy.destination("SELECT id FROM t") == [(1,)]
