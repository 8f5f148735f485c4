"""kubette with a flaw, to show that the tests find it: `python planted.py FLAW up ...`."""

import asyncio
import itertools
import sys
import uuid
from collections import deque

from kubette.api.objects import Key
from kubette.cli import main
from kubette.cluster import components
from kubette.registry.watcher import Watcher
from kubette.store.contract import Record, stamped
from kubette.store.etcd.store import EtcdStore


def flawed(flaw):
    """The program, for `kubette_up`. `flaw` names a function here."""
    return sys.executable, __file__, flaw


def unchecked_writes():
    """etcd is not asked whether the object is still as this server last saw it."""
    real = EtcdStore._attempt

    def attempt(self, write, conditions, action):
        is_contended = b"/configmaps/default/" in conditions[0]["key"] and "request_put" in action
        return real(self, write, conditions[is_contended:], action)

    EtcdStore._attempt = attempt


def no_barrier():
    """A server answers from what it has. Its watch is a little late, as on a real network."""
    real, waiting = EtcdStore._apply, deque()

    async def catch_up(self):
        pass

    def apply(self, *change):
        def late():
            real(self, *waiting.popleft())
            self._announce()

        waiting.append(change)
        asyncio.get_running_loop().call_later(0.05, late)

    EtcdStore.catch_up, EtcdStore._apply = catch_up, apply


def forgotten_writes():
    """Every tenth change of a ConfigMap is acknowledged, and not stored."""
    real, numbers = EtcdStore.swap, itertools.count(1)

    async def swap(self, resource, key, expected, obj):
        if resource == "configmaps" and expected and obj and next(numbers) % 10 == 0:
            # As if it had been stored, it uses up a revision.
            revision = (await real(self, "elsewhere", Key("", uuid.uuid4().hex), 0, obj)).revision
            return Record(key, revision, stamped(obj, revision))
        return await real(self, resource, key, expected, obj)

    EtcdStore.swap = swap


def dropped_events():
    """Every tenth change does not reach a watcher from outside."""
    real, numbers = Watcher.offer, itertools.count(1)
    Watcher.offer = lambda self, change: real(self, change) if self.in_process or next(numbers) % 10 else None


def no_fence():
    """A leader's writes do not depend on its Lease."""
    components._guarding = lambda client, guards: client


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    sys.exit(main())
