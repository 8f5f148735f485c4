"""Starts the enforcer with the first policy, and holds each new pod back until its policies are in force."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from kubette.api.ids import NETWORK_POLICIES
from kubette.api.ips import Address
from kubette.api.objects import Key, Object, namespace_of
from kubette.api.status import ApiError
from kubette.base.netns import NetworkNamespace
from kubette.client.journal import Written
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.interception import POLICY_TABLE, remove_table

if TYPE_CHECKING:
    from kubette.network.policy.enforcer import PolicyEnforcer

_START = Key("", "start")
_PATIENCE, _LONGEST_WAIT = 2.0, 30.0


class PolicyGuard(Reconciler):
    name = "network-policy"

    def __init__(self, context: Context, node: str, namespace: NetworkNamespace, concealed: Sequence[Address]) -> None:
        super().__init__(context)
        self._context, self._node, self._namespace, self._concealed = context, node, namespace, concealed
        self._policies = self.informers.informer(NETWORK_POLICIES)
        self._turn, self._enforcing = asyncio.Lock(), False
        self.queue.add(_START)

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(NETWORK_POLICIES, lambda _: [_START])

    async def reconcile(self, key: Key) -> None:
        async with self._turn:
            if self._policies.cache:
                self._enforcing = bool(self._enforcer)
            elif not self._enforcing:
                # An earlier run may have left one, for policies that have gone since.
                await remove_table(self._namespace, POLICY_TABLE)

    async def cover(self, pod: Object, addresses: Sequence[str]) -> None:
        # The policy may have been written just before the pod. Without the API, the last that was seen holds.
        with suppress(ApiError, OSError):
            async with asyncio.timeout(_PATIENCE):
                listing = await self.client.listing(NETWORK_POLICIES, namespace_of(pod))
                await self._policies.started()
                await self.informers.caught_up(
                    [Written(NETWORK_POLICIES, each.key, each.revision, "") for each in listing.documents]
                )
        async with asyncio.timeout(_LONGEST_WAIT):
            await self._policies.started()
            if self._policies.cache:
                await self.reconcile(_START)
                await self._enforcer.cover(pod, addresses)

    @cached_property
    def _enforcer(self) -> "PolicyEnforcer":
        from kubette.network.policy.enforcer import PolicyEnforcer

        enforcer = PolicyEnforcer(self._context, self._node, self._namespace, self._concealed)
        enforcer.start()
        return enforcer
