"""CloudBasic's API. A replication is a job that copies tables."""

from fastapi import APIRouter

from reconciler.vendors.cloudbasic import analysis, keys, monitoring, replications

router = APIRouter(include_in_schema=False)
for module in (analysis, keys, monitoring, replications):
    router.include_router(module.router)
