"""What the API server itself creates and keeps right, with or without controllers."""

from contextlib import suppress

from kubette.api.ids import SERVICE_CIDRS
from kubette.api.status import AlreadyExists
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.scheduling import create_system_classes


async def start_upkeep(dependencies: Dependencies) -> None:
    client = dependencies.context.client
    await create_system_classes(client)
    with suppress(AlreadyExists):
        cidrs = [str(cidr) for cidr in dependencies.service_cidrs]
        await client.create(SERVICE_CIDRS, {"metadata": {"name": "kubernetes"}, "spec": {"cidrs": cidrs}})
