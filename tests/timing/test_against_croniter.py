"""Unix cron, judged by a library that shares no code with ours."""

from datetime import UTC, datetime
from itertools import islice
from random import Random

import pytest
from croniter import croniter

from reconciler.timing.cron import parse_cron
from reconciler.timing.instants import SECOND
from reconciler.timing.rules import Rule
from reconciler.timing.zones import zone

# Days end at 28, so that each rule fires in each month.
LIMITS = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)]


def field(chance, lowest, highest):
    # Never all values, which croniter reads as a `*`.
    first, last = sorted(chance.sample(range(lowest, highest), 2))
    step = chance.randint(2, 5)
    return chance.choice(
        ["*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}", f"{first}-{last}/{step}"]
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_rules_fire_when_croniter_says(seed):
    chance = Random(seed)
    for _ in range(100):
        cron = " ".join(field(chance, *limits) for limits in LIMITS)
        after = chance.randrange(1_700_000_000, 1_900_000_000)
        # This "bug" is Vixie cron's rule for a day field that starts with `*`.
        theirs = croniter(cron, datetime.fromtimestamp(after, UTC), implement_cron_bug=True)
        ours = Rule(parse_cron(cron), zone("UTC")).slots_after(after * SECOND)
        assert list(islice(ours, 10)) == [theirs.get_next(float) * SECOND for _ in range(10)], cron
