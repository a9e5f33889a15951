"""DryvIQ's REST API, as far as it concerns jobs."""

from fastapi import APIRouter

from reconciler.vendors.dryviq.api import connect, executions, jobs, platform, queues, transfers

router = APIRouter(include_in_schema=False)
router.include_router(connect.open_router)
# `/jobs/history` comes before `/jobs/{id}`.
for module in (connect, executions, jobs, platform, queues, transfers):
    router.include_router(module.router)
