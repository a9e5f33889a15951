"""The service's operations over HTTP, with the same names and results, for `--server`."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter

from reconciler.errors import Forbidden, Invalid, NotFound, Problem, ReconcileError
from reconciler.formats.saved_plans import SavedPlan
from reconciler.formats.wire import pack
from reconciler.model.root import find_root
from reconciler.model.runs import RunOptions
from reconciler.model.secrets.masking import mask_url
from reconciler.model.states import Desired
from reconciler.model.tasks.verification import VerifyReport
from reconciler.planning.plan import PlanOptions
from reconciler.planning.report import PlanReport
from reconciler.service import requests
from reconciler.service.access.tokens import AuditEntry, NewToken, TokenView
from reconciler.service.resources.editing import ResourceView
from reconciler.service.resources.exporting import Export
from reconciler.service.resources.revisions import RevisionDiff, RevisionView
from reconciler.service.resources.unapplied import unapplied_on_server
from reconciler.service.runs.backfilling import Backfill
from reconciler.service.runs.controlling import Started
from reconciler.service.runs.views import LogView, RunDetail, RunView
from reconciler.service.runs.waiting import Batches, Watcher
from reconciler.service.status.explaining import Explanation
from reconciler.service.status.overview import StatusView
from reconciler.sources.location import Location
from reconciler.timing.instants import Instant, Millis

T = TypeVar("T")

LARGEST_PAGE = 1000
_POLL_SECONDS = 0.1
_PLAN, _RUN = PlanOptions(), RunOptions()
_ERRORS: dict[int, type[ReconcileError]] = {403: Forbidden, 404: NotFound}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _step(text: object) -> str:
    return quote(str(text), safe="").replace(".", "%2E")


class RemoteService(Batches):
    def __init__(self, url: str, token: str | None = None) -> None:
        self.label = mask_url(url.rstrip("/"))
        token = token or os.environ.get("RECONCILE_TOKEN", "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ReconcileError(f"set RECONCILE_TOKEN to a token of {self.label}")
        try:
            headers = {"Authorization": f"Bearer {token}"}
            self._http = httpx.Client(
                base_url=f"{url.rstrip('/')}/api/v1", headers=headers, timeout=httpx.Timeout(600, connect=15)
            )
        except httpx.InvalidURL:
            raise ReconcileError(f"{self.label} is not a URL") from None

    def close(self) -> None:
        self._http.close()

    def has_loop(self) -> bool:
        return True

    def plan(self, desired: Desired, options: PlanOptions = _PLAN, with_impact: bool = False) -> PlanReport:
        more = {"options": options, "with_impact": with_impact}
        return self._here(self._send(PlanReport, "/plan", requests.PlanRequest, desired, **more))

    def apply(self, desired: Desired, options: PlanOptions = _PLAN) -> PlanReport:
        return self._here(self._send(PlanReport, "/apply", requests.ApplyRequest, desired, options=options))

    def import_(self, desired: Desired, options: PlanOptions = _PLAN) -> PlanReport:
        return self._here(self._send(PlanReport, "/import", requests.ApplyRequest, desired, options=options))

    def save_plan(
        self, desired: Desired, options: PlanOptions, location: Location, with_impact: bool = False
    ) -> tuple[PlanReport, SavedPlan]:
        more = {
            "options": options,
            "with_impact": with_impact,
            "location": asdict(location.pinned(desired.commit)),
        }
        answer = self._send(
            requests.SavedPlanAnswer, "/saved-plans", requests.SavePlanRequest, desired, **more
        )
        return self._here(answer.report), answer.saved.model_copy(update={"root": desired.root}).sealed()

    def apply_saved(self, saved: SavedPlan, desired: Desired, force: bool = False) -> PlanReport:
        more = {
            "saved": saved.model_copy(update={"resources": [], "blobs": {}}),
            "options": replace(_PLAN, force=force),
        }
        return self._here(
            self._send(PlanReport, "/saved-plans/apply", requests.ApplySavedRequest, desired, **more)
        )

    def export(self, dialect: str = "native", project: str | None = None, revision: int | None = None) -> Any:
        return self._call(Any, "GET", "/export", format=dialect, project=project, revision=revision)

    def export_files(self, project: str | None = None, revision: int | None = None) -> Export:
        return self._call(Export, "GET", "/export/files", project=project, revision=revision)

    def revisions(self, limit: int = 20, before: int | None = None) -> list[RevisionView]:
        return self._pages(list[RevisionView], "/revisions", limit, before, lambda view: view.revision)

    def diff(self, before: int, after: int) -> RevisionDiff:
        return self._call(RevisionDiff, "GET", f"/revisions/{after}/diff", since=before)

    def rollback(
        self, number: int, source: str | None = None, options: PlanOptions = _PLAN, dry_run: bool = False
    ) -> PlanReport:
        body = requests.RollbackRequest(source=source, options=options, dry_run=dry_run)
        return self._here(self._call(PlanReport, "POST", f"/revisions/{number}/rollback", body))

    def start(self, job: str, options: RunOptions = _RUN, batch: str | None = None) -> Started:
        return self._call(
            Started, "POST", "/runs", requests.RunRequest(job=job, batch=batch, **dict(options))
        )

    def unapplied(self, job: str, environment: str | None = None) -> list[str]:
        with suppress(ReconcileError, OSError):  # Files that cannot be read are no reason not to run.
            view = self._call(ResourceView, "GET", f"/resources/job/{_step(job)}")
            return unapplied_on_server(view, find_root(Path()))
        return []

    def start_verifying(self, job: str, options: RunOptions) -> Started:
        return self._call(Started, "POST", "/verifications", requests.RunRequest(job=job, **dict(options)))

    def verification(self, run: int) -> VerifyReport:
        return self._call(VerifyReport, "GET", f"/verifications/{run}")

    def retry(self, job_or_id: str, allow_deletes: bool = False) -> Started:
        body = requests.RetryRequest(allow_deletes=allow_deletes)
        return self._call(Started, "POST", f"/runs/{_step(job_or_id)}/retry", body)

    def backfill(
        self,
        schedule: str,
        start: str,
        end: str | None = None,
        downstream: bool = False,
        dry_run: bool = False,
        rerun: bool = False,
    ) -> Backfill:
        body = requests.BackfillRequest(
            start=start, end=end, downstream=downstream, dry_run=dry_run, rerun=rerun
        )
        return self._call(Backfill, "POST", f"/schedules/{_step(schedule)}/backfill", body)

    def cancel(self, job_or_id: str) -> list[int]:
        return self._call(list[int], "POST", f"/runs/{_step(job_or_id)}/cancel")

    def cancel_batch(self, batch: str) -> None:
        self._call(Any, "POST", f"/batches/{batch}/cancel")

    def pause(self, name: str, note: str | None = None, until: Instant | None = None) -> str:
        return self._call(
            str, "POST", f"/jobs/{_step(name)}/pause", requests.PauseRequest(note=note, until=until)
        )

    def resume(self, name: str) -> str:
        return self._call(str, "POST", f"/jobs/{_step(name)}/resume")

    def runs(
        self, job: str | None = None, limit: int = 20, status: str | None = None, before: int | None = None
    ) -> list[RunView]:
        return self._pages(list[RunView], "/runs", limit, before, lambda run: run.id, job=job, status=status)

    def run(self, job_or_id: str) -> RunDetail:
        return self._call(RunDetail, "GET", f"/runs/{self.logs(job_or_id, 2**62 - 1).run.id}")

    def batch(self, batch: str, live_only: bool = False) -> list[RunDetail]:
        return self._call(list[RunDetail], "GET", f"/batches/{batch}", liveOnly=live_only)

    def logs(self, job_or_id: str, after: int = 0, tail: int | None = None) -> LogView:
        return self._call(LogView, "GET", f"/runs/{_step(job_or_id)}/logs", after=after, tail=tail)

    def status(self) -> StatusView:
        page = status = self._call(StatusView, "GET", "/status", limit=LARGEST_PAGE)
        while len(page.jobs) == LARGEST_PAGE:
            page = self._call(StatusView, "GET", "/status", limit=LARGEST_PAGE, after=page.jobs[-1].name)
            status.jobs.extend(page.jobs)
        return status.model_copy(update={"target": self.label})

    def why(self, job: str, at: str | None = None) -> Explanation:
        return self._call(Explanation, "GET", f"/jobs/{_step(job)}/why", at=at)

    def usual_durations(self) -> dict[str, Millis]:
        return self._call(dict[str, int], "GET", "/durations")

    def create_token(
        self, user: str, roles: list[str], expires_at: Instant | None = None, note: str | None = None
    ) -> NewToken:
        body = requests.TokenRequest(user=user, roles=roles, expires_at=expires_at, note=note)
        return self._call(NewToken, "POST", "/tokens", body)

    def tokens(self) -> list[TokenView]:
        return self._call(list[TokenView], "GET", "/tokens")

    def revoke_token(self, token_id: int) -> TokenView:
        return self._call(TokenView, "DELETE", f"/tokens/{token_id}")

    def audit_log(self, limit: int = 50, before: int | None = None) -> list[AuditEntry]:
        return self._pages(list[AuditEntry], "/audit", limit, before, lambda entry: entry.id)

    def wait(
        self, batch: str, watcher: Watcher | None = None, then: Iterator[object] | None = None
    ) -> list[RunDetail]:
        try:
            while self.batch(batch, live_only=True) or (then and next(then, None)):
                if watcher:
                    watcher(batch)
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            self.cancel_batch(batch)
        return self.batch(batch)

    def _here(self, report: PlanReport) -> PlanReport:
        return report.model_copy(update={"target": self.label})

    def _send(self, kind: type[T], path: str, request: type[BaseModel], desired: Desired, **more: Any) -> T:
        def attempt(with_lines: bool) -> T:
            body = request.model_construct(**dict(pack(desired, with_lines)), **more)
            return self._call(kind, "POST", path, body)

        try:
            return attempt(with_lines=False)
        except Invalid:  # Nothing was changed, so it is safe to ask again for errors that name their lines.
            return attempt(with_lines=True)

    def _pages(
        self,
        kind: type[list[T]],
        path: str,
        limit: int,
        before: int | None,
        position: Callable[[T], int],
        **query: Any,
    ) -> list[T]:
        items: list[T] = []
        while wanted := min(limit - len(items), LARGEST_PAGE):
            page = self._call(kind, "GET", path, limit=wanted, before=before, **query)
            items += page
            if len(page) < wanted:
                break
            before = position(page[-1])
        return items

    def _call(self, kind: type[T], method: str, path: str, body: BaseModel | None = None, **query: Any) -> T:
        params = {name: value for name, value in query.items() if value is not None}
        content, headers = body and body.model_dump_json(), {"Content-Type": "application/json"}
        try:
            answer = self._http.request(method, path, params=params, content=content or None, headers=headers)
            if answer.is_success:
                result: T = _adapter(cast(Any, kind)).validate_json(answer.content)
                return result
            failure = answer.json()
            message = failure["error"]
            problems = [Problem(**problem) for problem in failure.get("problems", ())]
        except httpx.HTTPError as error:
            raise ReconcileError(f"cannot reach {self.label}: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise ReconcileError(
                f"{self.label} answered {answer.status_code}, and not as reconcile does"
            ) from None
        raise Invalid(problems) if problems else _ERRORS.get(answer.status_code, ReconcileError)(message)
