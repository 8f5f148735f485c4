"""What nodes need of the process that runs them: a server, or `kubette join`."""

from typing import Protocol

from kubette.api.request import User
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.cluster.dialer import NodeDialer
from kubette.cluster.settings import Settings
from kubette.control.reconciler import Context


class Site(Protocol):
    settings: Settings
    clock: Clock
    is_entrance: bool
    """Whether its machine gives load balancers their address."""

    @property
    def dialer(self) -> NodeDialer | None:
        """Only a server has one."""

    def context(self, user: User, agent: str, tasks: Tasks) -> Context: ...
