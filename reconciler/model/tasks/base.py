"""What all task kinds share."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from reconciler.model.base import Choice, Many, Model, Name, text_means

_LONGEST_DEFAULT_NAME = 48


class On(Choice):
    SUCCESS = "success"
    FAILURE = "failure"
    EITHER = "either"

    def matches(self, succeeded: bool) -> bool:
        return self is On.EITHER or succeeded == (self is On.SUCCESS)


class WaitFor(Choice):
    ALL = "all"
    ANY = "any"


class Need(Model):
    """An edge of the task graph."""

    task: Name = Field(description="The task to wait for.")
    on: On = Field(On.SUCCESS, description="The result to wait for. Only `failure` handles a failure.")


class Task(Model):
    keys: ClassVar[tuple[str, ...]]
    """The fields that tell a task of this kind from the others."""

    name: Name | None = Field(None, description="How results and other tasks refer to it.")
    needs: Many[Annotated[Need, text_means("task", Need)]] = Field(
        (), description="The tasks to wait for. Once any task has `needs`, those without start at once."
    )
    wait_for: WaitFor = Field(WaitFor.ALL, description="Whether it waits for all of its needs, or any.")

    def default_name(self) -> str:
        """Derived from what the task does, so that it survives reordering."""
        raise NotImplementedError

    def callee(self) -> str | None:
        """The job that the scheduler runs for it."""
        return None

    def connection_roles(self) -> Iterator[str]:
        """Which of its job's connections it uses: `source`, `destination` or both."""
        return iter(())


def opening_words(text: str) -> str:
    words = " ".join(text.split())
    if len(words) <= _LONGEST_DEFAULT_NAME:
        return words
    return words[: _LONGEST_DEFAULT_NAME + 1].rsplit(" ", 1)[0]
