"""A node's own directory, which its pods and plugins know as /var/lib/kubelet."""

import posixpath
from pathlib import Path, PurePosixPath

USUAL = PurePosixPath("/var/lib/kubelet")


class KubeletDir:
    """Several nodes share a machine, so the machine's own /var/lib/kubelet is never used."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.device_plugins = self.path / "device-plugins"
        self.plugins = self.path / "plugins"
        self.registry = self.path / "plugins_registry"
        self.pods = self.path / "pods"
        self.pod_resources = self.path / "pod-resources"

    def prepare(self) -> None:
        for directory in (self.pods, self.device_plugins, self.plugins, self.registry, self.pod_resources):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def here(self, path: str) -> Path:
        """Where a path of the node is, as a pod or a plugin names it."""
        plain = PurePosixPath(posixpath.normpath("/" + path.lstrip("/")))
        return (
            self.path / plain.relative_to(USUAL) if path.startswith("/") and plain.is_relative_to(USUAL) else Path(path)
        )

    def as_seen(self, path: Path) -> str:
        """The reverse: what a plugin must be told."""
        return str(USUAL / path.relative_to(self.path).as_posix() if path.is_relative_to(self.path) else path)
