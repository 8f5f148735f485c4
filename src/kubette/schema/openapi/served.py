"""What OpenAPI needs to know about a resource."""

from typing import NamedTuple

from kubette.api.objects import Object


class ServedSubresource(NamedTuple):
    name: str
    verbs: tuple[str, ...]
    group: str
    version: str
    kind: str
    """What it reads and writes. A kind with no schema, such as PodExecOptions, marks a stream."""


class Served(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    verbs: tuple[str, ...]
    """As discovery names them."""
    subresources: tuple[ServedSubresource, ...] = ()
    custom_schema: Object | None = None
    """The openAPIV3Schema of a custom resource."""
    list_kind: str = ""
    """Where it is not the kind followed by `List`."""

    @property
    def root(self) -> str:
        """The path of its group and version, such as `apis/apps/v1`."""
        return f"apis/{self.group}/{self.version}" if self.group else f"api/{self.version}"

    @property
    def kind_of_list(self) -> str:
        return self.list_kind or f"{self.kind}List"
