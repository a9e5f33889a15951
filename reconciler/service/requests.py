"""The bodies of our API's requests, which its client and its server share."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from reconciler.formats.saved_plans import SavedPlan
from reconciler.formats.wire import SentSource
from reconciler.model.base import Timestamp, View
from reconciler.model.runs import RunOptions
from reconciler.planning.plan import PlanOptions
from reconciler.planning.report import PlanReport

Short = Annotated[str, Field(max_length=1000)]


class Body(View):
    model_config = ConfigDict(extra="forbid")


class ApplyRequest(Body, SentSource):
    options: PlanOptions = Field(default_factory=PlanOptions)


class PlanRequest(ApplyRequest):
    with_impact: bool = False


class SavePlanRequest(PlanRequest):
    location: dict[str, Any]


class SavedPlanAnswer(View):
    report: PlanReport
    saved: SavedPlan


class ApplySavedRequest(ApplyRequest):
    saved: SavedPlan


class RollbackRequest(Body):
    source: Short | None = None
    options: PlanOptions = Field(default_factory=PlanOptions)
    dry_run: bool = False


class RunRequest(Body, RunOptions):
    job: Short
    batch: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = None


class RetryRequest(Body):
    allow_deletes: bool = False


class BackfillRequest(Body):
    start: Short = Field(description="A day or time, in the schedule's zone.")
    end: Short | None = None
    downstream: bool = False
    rerun: bool = Field(False, description="Also run the slots that succeeded.")
    dry_run: bool = False


class PauseRequest(Body):
    note: Short | None = None
    until: Timestamp | None = None


class TokenRequest(Body):
    user: Short
    roles: list[Short]
    expires_at: Timestamp | None = None
    note: Short | None = None
