"""Which release and commit of qdp-encode is running."""

import functools
import subprocess
from importlib import metadata
from pathlib import Path


@functools.cache
def version() -> str:
    try:
        return metadata.version("qdp-encode")
    except metadata.PackageNotFoundError:
        return "unknown"


@functools.cache
def commit() -> str | None:
    """The commit that the build stamped into the package, or else the commit of the checkout that holds it."""
    package = Path(__file__).parent
    stamp = package / "COMMIT"
    return stamp.read_text().strip() if stamp.exists() else checkout_commit(package.parent.parent)


def checkout_commit(root: Path) -> str | None:
    """HEAD of the checkout at `root`, with `-dirty` when tracked files differ from it."""
    # Git would otherwise walk upwards and name the commit of somebody else's repository.
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
