"""All operations on one state. The CLI and HTTP both call these, and nothing below them."""

from reconciler.service.access.signing import Signing
from reconciler.service.access.tokens import Tokens
from reconciler.service.resources.exporting import Exporting
from reconciler.service.resources.inventory import Inventory
from reconciler.service.resources.plan_reviews import Reviewing
from reconciler.service.resources.revisions import Revising
from reconciler.service.runs.simulating import Simulating
from reconciler.service.runs.waiting import Waiting
from reconciler.service.status.boards import Boards
from reconciler.service.status.explaining import Explaining
from reconciler.service.status.metrics import Metrics


class Service(
    Boards,
    Explaining,
    Exporting,
    Inventory,
    Metrics,
    Reviewing,
    Revising,
    Signing,
    Simulating,
    Tokens,
    Waiting,
):
    pass
