"""What the workload kinds need for the pod template that they hold."""

from collections.abc import Iterable

from kubette.api.fields import Field, Findings
from kubette.api.objects import Object, dig
from kubette.kinds.pod.defaults import default_template
from kubette.kinds.pod.validation.spec import valid_template
from kubette.kinds.pod.warnings import pod_warnings
from kubette.registry.columns import Column, column

__all__ = ["container_columns", "default_template", "template_warnings", "valid_template"]


def template_warnings(template: Object, old: Object | None, path: str) -> Iterable[str]:
    """`path` is where the template is in its object, such as `spec.template`."""
    return pod_warnings(Field(template, old, Findings(), None, path))


def container_columns(path: str = "spec.template", *, wide: bool = True) -> tuple[Column, Column]:
    """The Containers and Images columns, for the template at a dotted path."""
    steps = (*path.split("."), "spec", "containers")

    def joined(title: str, name: str) -> Column:
        return column(title, lambda obj: ",".join(c.get(name, "") for c in dig(obj, *steps, default=())), wide=wide)

    return joined("Containers", "name"), joined("Images", "image")
