"""Plan, apply and import."""

from dataclasses import replace

from reconciler.model.states import Actual, Desired
from reconciler.planning.checks.provenance import Provenance, guarded
from reconciler.planning.effects.descriptions import Circumstances
from reconciler.planning.effects.impact import impact_of
from reconciler.planning.plan import Plan, PlanOptions
from reconciler.planning.planner import make_plan
from reconciler.planning.report import PlanReport, report
from reconciler.service.access.permissions import check_reading, check_source, check_writing
from reconciler.service.context import Context
from reconciler.targets.store import Planner, StoreTarget

DEFAULTS = PlanOptions()


class Reconciling(Context):
    @property
    def target(self) -> StoreTarget:
        return StoreTarget(self.store, self.clock, self.limited_user)

    def plan(
        self, desired: Desired, options: PlanOptions = DEFAULTS, with_impact: bool = False
    ) -> PlanReport:
        return self._report(*self._plan(desired, options), with_impact)

    def apply(self, desired: Desired, options: PlanOptions = DEFAULTS) -> PlanReport:
        """Changes nothing where the report lists refusals."""

        def planner(actual: Actual, provenance: Provenance) -> Plan:
            return guarded(make_plan(desired, actual, options), provenance, options, is_applying=True)

        return self._apply(planner)

    def import_(self, desired: Desired, options: PlanOptions = DEFAULTS) -> PlanReport:
        """Adds resources that no source manages. Any name that exists is a conflict."""
        return self.apply(replace(desired, source=None), replace(options, importing=True))

    def _plan(self, desired: Desired, options: PlanOptions) -> tuple[Plan, Circumstances]:
        actual, circumstances = self.target.read()
        plan = make_plan(desired, actual, options)
        check_reading(self.rights, plan)
        return guarded(plan, circumstances.provenance, options, is_applying=False), circumstances

    def _report(self, plan: Plan, circumstances: Circumstances, with_impact: bool) -> PlanReport:
        shown = report(plan, self.target.label, circumstances)
        return shown.model_copy(update={"impact": impact_of(plan, circumstances)}) if with_impact else shown

    def _apply(self, planner: Planner) -> PlanReport:
        def permitted(actual: Actual, provenance: Provenance) -> Plan:
            plan = planner(actual, provenance)
            check_writing(self.rights, plan)
            check_source(self.rights, plan, provenance)
            return plan

        plan, circumstances, revision = self.target.apply(permitted, self.user)
        self.wake_schedulers()
        return report(plan, self.target.label, circumstances, revision)
