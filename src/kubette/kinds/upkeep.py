"""What the API server itself creates and keeps right, with or without controllers."""

from contextlib import suppress

from kubette.api.status import ApiError
from kubette.kinds.custom.upkeep import start_custom_resources
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.events.expiry import EventExpiry
from kubette.kinds.flow_control.upkeep import start_flow_control
from kubette.kinds.scheduling import create_system_classes
from kubette.kinds.service.kubernetes import KUBERNETES, KubernetesService
from kubette.kinds.service.repair import Repair
from kubette.kinds.service.servers import Presence


async def start_upkeep(dependencies: Dependencies, host: str, port: int, *, alone: bool = True) -> None:
    """The API is reached at `host` and `port`. It is `alone` if no other server shares its store."""
    await start_custom_resources(dependencies)
    await start_flow_control(dependencies)
    await create_system_classes(dependencies.context.client)
    await EventExpiry(dependencies.storage.store, dependencies.context).start()
    await Repair(dependencies).start(alone=alone)
    service = KubernetesService(dependencies, host, port)
    if not alone:
        presence = Presence(dependencies.storage.store, dependencies.context.clock, host, port)
        await presence.start(dependencies.context.tasks, lambda: service.queue.add(KUBERNETES))
    # What a user's policy refuses now is tried again in the background, and must not stop the start.
    with suppress(ApiError):
        await service.reconcile(KUBERNETES)
    service.start()
