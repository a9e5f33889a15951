"""Plan and apply with a vendor's server as the target."""

from reconciler.errors import ReconcileError
from reconciler.model.states import Desired
from reconciler.planning.effects.descriptions import Circumstances
from reconciler.planning.effects.impact import impact_of
from reconciler.planning.plan import PlanOptions
from reconciler.planning.report import PlanReport, report
from reconciler.service.context import Context
from reconciler.targets.remote.records import Record, StateRecord
from reconciler.targets.remote.target import VendorTarget
from reconciler.timing.instants import whole_seconds


class Deployer:
    """With `base`, the commit last deployed, that is the record of what we manage. Else the state is."""

    def __init__(self, url: str, context: Context, base: Desired | None = None) -> None:
        self._target = VendorTarget(url)
        self._context = context
        self._base = base

    def close(self) -> None:
        self._target.close()

    def plan(self, desired: Desired, options: PlanOptions, with_impact: bool = False) -> PlanReport:
        return self._deploy(desired, options, is_applying=False, with_impact=with_impact)

    def apply(self, desired: Desired, options: PlanOptions) -> PlanReport:
        """Changes nothing where the report lists refusals. Else each write says whether it was `applied`."""
        return self._deploy(desired, options, is_applying=True, with_impact=False)

    def _record(self, desired: Desired) -> Record:
        if self._base is None:
            return StateRecord(self._context.store, self._target.label)
        return self._target.record_from(self._base, desired.source)

    def _deploy(
        self, desired: Desired, options: PlanOptions, is_applying: bool, with_impact: bool
    ) -> PlanReport:
        if options.environment or options.switch_environment:
            raise ReconcileError("--environment is for our own state; name it in each schedule instead")
        record = self._record(desired)
        circumstances = Circumstances(whole_seconds(self._context.clock()), is_ours=False)
        deployment = self._target.plan(desired, record, options, circumstances.now, is_applying)
        plan = deployment.plan
        shown = report(plan, self._target.label, circumstances)
        if is_applying and not plan.refusals:
            self._target.apply(deployment, record)
            written = {change.key for change in plan.writes}
            for change, each in zip(plan.changes, shown.changes, strict=True):
                if change.key in written:
                    each["applied"] = change.key not in deployment.failures
                if change.key in deployment.failures:
                    each["failure"] = deployment.failures[change.key]
        unlisted = [{"kind": plan.actual[key].resource.kind, "name": key.name} for key in deployment.unlisted]
        impact = impact_of(plan, circumstances) if with_impact else None
        return shown.model_copy(update={"unlisted": unlisted, "impact": impact})
