"""Fetches the files that a commit keeps in Git LFS."""

import errno
from collections.abc import Callable

from reconciler.model.lfs import Pointer
from reconciler.sources.git import Git, GitError

Follower = Callable[[str, Pointer], bytes]
"""Gives the file that a pointer at a path in the repository stands for. Failures are OSErrors."""


def download(git: Git, path: str, pointer: Pointer, remote_url: str | None = None) -> bytes:
    """Asks the user's git-lfs, which looks in the repository's own store first."""
    remote = ["-c", f"remote.origin.url={remote_url}"] if remote_url else []
    try:
        content = git.pipe(pointer.text, *remote, "lfs", "smudge", "--", path)
    except GitError as error:
        cause = "install git-lfs" if "is not a git command" in str(error) else str(error)
        raise OSError(errno.EIO, f"it is in Git LFS, and could not be fetched: {cause}") from None
    if not pointer.points_to(content):
        raise OSError(errno.EIO, "it is in Git LFS, and git-lfs is set to skip it")
    return content
