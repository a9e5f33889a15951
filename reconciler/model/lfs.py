"""What Git LFS commits in place of a file. It must never pass for the file."""

import hashlib
import re
from typing import NamedTuple

NOT_CHECKED_OUT = "it is a Git LFS pointer, not the file; run `git lfs pull`"

_LONGEST_POINTER = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]+)\s*"
)


class Pointer(NamedTuple):
    text: bytes
    digest: str
    size: int

    @classmethod
    def parse(cls, content: bytes) -> "Pointer | None":
        match = _POINTER.fullmatch(content) if len(content) < _LONGEST_POINTER else None
        return cls(content, match[1].decode(), int(match[2])) if match else None

    def points_to(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.digest
