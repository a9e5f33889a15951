"""Versions: the jobs of a git ref, under a name."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from reconciler.model.base import ByName, FieldError, Name
from reconciler.model.resources.resource import Key, Resource

PRESENT = "default"


class Version(Resource):
    """Pins the jobs of a git ref, so that a schedule can stay on them while the files move on."""

    namespace = "Version"

    kind: Literal["Version"] = Field(description="The jobs of a git ref, under a name.")
    ref: Name = Field(description="A tag, branch or commit of this source's repository.")
    commit: SkipJsonSchema[str | None] = None
    jobs: SkipJsonSchema[ByName[str]] = Field(default_factory=dict)
    """The digest of each job's spec, by label. This and `commit` are filled in when the files are read."""

    @model_validator(mode="after")
    def _is_not_the_present(self) -> Self:
        if self.name == PRESENT:
            raise FieldError(f"'{PRESENT}' stands for the present files; choose another name", "name")
        return self

    def digest_for(self, names: Iterable[Key]) -> str | None:
        """Takes a job's name and its former ones, as the ref may be older than a rename."""
        return next((self.jobs[key.label] for key in names if key.label in self.jobs), None)
