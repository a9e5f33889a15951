"""What holds for every pair of connections."""

import random
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import permutations

import pytest

from tests.support.databases import KINDS, as_type

PAIRS = [(source, destination) for source in KINDS for destination in KINDS]

ORDERS = {"id": "bigint", "note": "text", "total": "decimal(12,2)", "changed": "timestamp"}
MONDAY, FRIDAY = datetime(2020, 1, 6, 10), datetime(2020, 1, 10, 10, 0, 0, 31153)

EXTREMES = {
    "smallint": [-(2**15), 2**15 - 1, 0],
    "integer": [-(2**31), 2**31 - 1],
    "bigint": [-(2**63), 2**63 - 1, 2**53 + 1],
    "decimal(38,10)": [
        Decimal("9" * 28 + "." + "9" * 10),
        Decimal("-" + "9" * 28),
        Decimal("1e-10"),
        Decimal(0),
    ],
    "decimal(12,2)": [Decimal("9999999999.99"), Decimal("-0.01"), Decimal(7)],
    "double": [sys.float_info.max, -sys.float_info.max, sys.float_info.min, 5e-324, 0.1 + 0.2],
    "boolean": [True, False],
    "text": ["", "NULL", "\\N", "a\tb\nc\r\nd\\", "'\";,%s", "😀 ü 日本", " padded ", "x" * 70_000],
    "blob": [b"", b"\0", bytes(range(256)), b"\\N"],
    "date": [date.min, date.max, date(1969, 12, 31), date(9, 12, 4)],
    "timestamp": [datetime.min, datetime.max, datetime(1969, 12, 31, 23, 59, 59, 999_999)],
    "timestamptz": [datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, 1, 2, 3, 4, tzinfo=UTC)],
}
AT_RANDOM = {
    "smallint": lambda r: r.randrange(-(2**15), 2**15),
    "integer": lambda r: r.randrange(-(2**31), 2**31),
    "bigint": lambda r: r.randrange(-(2**63), 2**63),
    "decimal(38,10)": lambda r: Decimal(f"{r.randrange(-(10**27), 10**27)}e-10"),
    "decimal(12,2)": lambda r: Decimal(r.randrange(-(10**11), 10**11)).scaleb(-2),
    "double": lambda r: r.uniform(-1, 1) * 10.0 ** r.randrange(-300, 300),
    "boolean": lambda r: r.random() < 0.5,
    "text": lambda r: "".join(r.choices("ab \\\t\n\"',é😀", k=r.randrange(1, 12))) + "z",
    "blob": lambda r: r.randbytes(r.randrange(20)),
    "date": lambda r: date.fromordinal(r.randrange(1, date.max.toordinal())),
    "timestamp": lambda r: datetime.min + timedelta(microseconds=r.randrange(3 * 10**17)),
    "timestamptz": lambda r: datetime(2, 1, 1, tzinfo=UTC) + timedelta(microseconds=r.randrange(3 * 10**17)),
}


def normal(rows, columns):
    return [tuple(map(as_type, row, columns.values())) for row in rows]


# Firebird holds fewer digits, so its extremes are in test_firebird.py.
WITH_FIREBIRD = [
    pair for kind in ("sqlite", "mysql", "duckdb", "csv") for pair in permutations((kind, "firebird"))
]


@pytest.mark.parametrize(("source", "destination"), [*PAIRS, *WITH_FIREBIRD])
def test_the_destination_follows_inserts_updates_and_deletes(between, source, destination):
    copy = between(source, destination)
    task = {"key": "id", "cursor": "changed"}
    friday = FRIDAY.replace(microsecond=31100) if "firebird" in (source, destination) else FRIDAY
    rows = [(1, "a", Decimal("1.50"), MONDAY), (2, "b", None, MONDAY), (3, None, Decimal("3.25"), friday)]
    copy.source.put("t", ORDERS, rows)
    assert copy.run(**task) == 3
    assert copy.run(**task) == 0
    rows = [
        (1, "A", Decimal("1.50"), friday),
        rows[2],
        (4, "tie", None, friday),
        (5, "no cursor", None, None),
    ]
    copy.source.put("t", ORDERS, rows)
    assert copy.run(**task) == 4
    assert "older than the lookback" not in copy.log
    assert copy.destination.get("t", ORDERS) == normal(rows, ORDERS)


@pytest.mark.parametrize(("source", "destination"), PAIRS)
def test_random_tables_with_each_types_extremes_arrive_exactly(between, source, destination):
    copy, chance = between(source, destination), random.Random(f"{source} {destination}")
    # A plain CSV file has no way to write bytes.
    types = [type_ for type_ in EXTREMES if (source, type_) != ("csv", "blob")]
    if destination == "sqlite":
        types.remove("decimal(38,10)")  # It has no number with so many digits, and refuses them.
    chance.shuffle(types)
    columns = {"id": "bigint"} | {f"c{number}": type_ for number, type_ in enumerate(types)}

    def values(type_):
        extremes = [value for value in EXTREMES[type_] if (source, value) != ("csv", "")]
        if (source, type_) == ("sqlite", "decimal(38,10)") and destination in (
            "duckdb",
            "generic",
            "parquet",
            "csv",
            "s3",
        ):
            extremes = extremes[2:]  # SQLite declares no precision, so these get 20 digits before the point.
        drawn = [*extremes, None, *(AT_RANDOM[type_](chance) for _ in range(20))][:20]
        return chance.sample(drawn, len(drawn))

    for expected_changes in (20, 20, 0):
        if expected_changes:
            rows = list(zip(range(20), *map(values, types), strict=True))
            copy.source.put("t", columns, rows)
        assert copy.run(key="id") == expected_changes
        assert copy.destination.get("t", columns) == normal(rows, columns)
