"""Plans for review: against a git ref, and saved to be applied as they are."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.errors import ReconcileError
from reconciler.model.states import Actual, Desired
from reconciler.planning.checks.provenance import Provenance, guarded
from reconciler.planning.plan import Plan, PlanOptions
from reconciler.planning.planner import make_plan
from reconciler.planning.report import PlanReport
from reconciler.service.resources.reconciling import Reconciling
from reconciler.sources.location import Location

if TYPE_CHECKING:
    from reconciler.formats.saved_plans import SavedPlan


class Reviewing(Reconciling):
    def save_plan(
        self, desired: Desired, options: PlanOptions, location: Location, with_impact: bool = False
    ) -> tuple[PlanReport, SavedPlan]:
        return self.save_plan_at(desired, options, asdict(location.pinned(desired.commit)), with_impact)

    def save_plan_at(
        self, desired: Desired, options: PlanOptions, location: dict[str, Any], with_impact: bool
    ) -> tuple[PlanReport, SavedPlan]:
        from reconciler.formats.saved_plans import save

        plan, circumstances = self._plan(desired, options)
        saved = save(plan, circumstances.provenance, options, location)
        return self._report(plan, circumstances, with_impact), saved

    def apply_saved(self, saved: SavedPlan, desired: Desired, force: bool = False) -> PlanReport:
        """`desired` comes from `files_of`."""
        options = replace(saved.options, force=force or saved.options.force)

        def planner(actual: Actual, provenance: Provenance) -> Plan:
            plan = None if saved.has_moved(provenance) else make_plan(desired, actual, options)
            if plan is None or saved.has_moved(provenance, plan):
                raise ReconcileError(
                    f"{self.target.label} has moved since this plan was made for revision {saved.revision}, "
                    f"or is another state: it is at revision {provenance.revision}; plan again"
                )
            return guarded(plan, provenance, options, is_applying=True)

        return self._apply(planner)


def files_of(saved: SavedPlan) -> Desired:
    from reconciler.formats.saved_plans import reviewed

    location = Location(**saved.location)
    if saved.root and not Path(saved.root).is_dir():
        location = location if location.is_git else Location(saved.relative_root, path=saved.scope)
        saved = saved.model_copy(update={"root": str(Path(saved.relative_root).resolve())})
    return reviewed(saved, location.read)
