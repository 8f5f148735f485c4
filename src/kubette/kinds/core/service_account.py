"""ServiceAccount."""

from collections.abc import Iterator

from kubette.api.ids import SERVICE_ACCOUNTS
from kubette.api.objects import annotations_of, put
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.token_request import token_action
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Resource, Strategy, Write

_ENFORCE = "kubernetes.io/enforce-mountable-secrets"


def _prepare(write: Write) -> None:
    names = [secret.get("name") for secret in write.obj.get("secrets", ())]
    put(write.obj, "secrets", [{"name": name} for name in names])


def _warn(write: Write) -> Iterator[str]:
    if _ENFORCE in annotations_of(write.obj) and not (write.old and _ENFORCE in annotations_of(write.old)):
        yield (
            f"metadata.annotations[{_ENFORCE}]: deprecated in v1.32+; "
            "prefer separate namespaces to isolate access to mounted secrets"
        )


def resource(dependencies: Dependencies) -> Resource:
    return Resource(
        SERVICE_ACCOUNTS,
        "ServiceAccount",
        Strategy(prepare=_prepare, warn=_warn, returns_deleted=True),
        short_names=("sa",),
        subresources=(token_action(dependencies),),
        columns=(NAME, column("Secrets", lambda obj: len(obj.get("secrets", ()))), AGE),
    )
