"""Paths of files in volumes and on nodes."""

from kubette.api.fields import Field


def no_backsteps(path: Field) -> None:
    if ".." in (path.value or "").split("/"):
        path.invalid("must not contain '..'")


def descending_path(path: Field) -> None:
    """It stays inside the directory that it starts from."""
    if (path.value or "").startswith("/"):
        path.invalid("must be a relative path")
    no_backsteps(path)


def projected_path(path: Field) -> None:
    """A file that the node writes into a volume, where names that start with `..` are the node's own."""
    descending_path(path)
    if path and path.value.startswith("..") and not path.value.startswith("../"):
        path.invalid("must not start with '..'")
