"""Matillion ETL's REST API, version 1."""

from fastapi import APIRouter

from reconciler.vendors.matillion.api import jobs, projects, schedules, tasks

router = APIRouter(include_in_schema=False)
for module in (schedules, tasks, jobs, projects):
    router.include_router(module.router)
