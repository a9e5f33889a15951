"""The expected times come from Quartz 2.3.2 and cronsim."""

import json
from pathlib import Path

from reconciler.service.resources.files import next_fire_times
from reconciler.sources.folder import read_folder
from reconciler.timing.instants import format_instant, parse_instant

CASES = [json.loads(line) for line in Path(__file__).with_name("fire-times.jsonl").read_text().splitlines()]


def test_every_case_fires_when_its_oracle_says(project):
    found = {}
    for case in CASES:
        schedule = case["schedule"]
        project.write("case.json", {"objects": [schedule]} if case["format"] == "matillion" else schedule)
        times = next_fire_times(read_folder(project.root), parse_instant(case["after"]), 8)[schedule["name"]]
        found[schedule["name"]] = [format_instant(instant) for instant in times[: len(case["fires"]) or None]]
    assert len(found) == 376
    assert found == {case["schedule"]["name"]: case["fires"] for case in CASES}
