"""The API without its listener: the kinds, admission and authorization around a store."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kubette.admission.chain import Chain, chosen_plugins
from kubette.admission.plugin import Server
from kubette.api.ids import NAMESPACES
from kubette.api.objects import Key
from kubette.api.replies import Handler, Reply
from kubette.api.request import Request, User
from kubette.api.status import AlreadyExists, ApiError
from kubette.api.versions import version_rank
from kubette.apiserver.api_services import ApiServices, publish_trust
from kubette.apiserver.extensions import Extensions
from kubette.apiserver.fairness.gate import Gate
from kubette.auth.audit import AuditLog
from kubette.auth.authentication import Authenticator
from kubette.auth.authorization import Authorizer
from kubette.auth.seeding import seed_rbac
from kubette.base.clock import Clock
from kubette.base.features import withheld_resources
from kubette.base.metrics import Metrics
from kubette.base.tasks import Tasks
from kubette.client.client import Client, in_process
from kubette.client.services import ServiceDialer
from kubette.client.webhooks import Webhooks
from kubette.cluster.addresses import address_for_pods
from kubette.cluster.dialer import NodeDialer
from kubette.cluster.identities import reporting_denials
from kubette.cluster.keys import Keys
from kubette.cluster.settings import Settings
from kubette.control.decoding import Decoded
from kubette.control.discovery import Discovery, Kind
from kubette.control.events import Ledger
from kubette.control.informers import Informers
from kubette.control.reconciler import Context
from kubette.kinds.builtin import builtin_resources
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.resource_metrics import serve_resource_metrics
from kubette.kinds.upkeep import start_upkeep
from kubette.registry.catalog import Catalog
from kubette.registry.compaction import compact_regularly
from kubette.registry.measured import measured
from kubette.registry.pipeline import Pipeline
from kubette.registry.storage import Storage
from kubette.rules.identities import AUTHENTICATED, MASTERS
from kubette.store.contract import Store

_SYSTEM_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


class ControlPlane:
    is_entrance = True

    def __init__(
        self, settings: Settings, store: Store, keys: Keys, clock: Clock, tasks: Tasks, audit: AuditLog | None = None
    ) -> None:
        self.settings, self.keys, self.clock, self.audit = settings, keys, clock, audit
        self.catalog, self._discovery = Catalog(), Discovery()
        self.metrics, self._decoded, self._ledger = Metrics(), Decoded(), Ledger()
        self.running: set[str] = set()
        self.address = ("", 0)
        """Where other machines reach this server, once it has started."""
        self.storage = Storage(store, clock, settings.gates, random.Random(settings.seed))
        self._own = self.context(User("system:apiserver", (MASTERS,)), "kube-apiserver", tasks)
        self.dialer = NodeDialer(self._own.client, keys.authority, tasks)
        self._services, self.extensions = ServiceDialer(self._own.client, self.dialer), Extensions()
        self.webhooks = Webhooks(self._services, clock)
        self.authenticator = Authenticator(keys.tokens, store, clock)
        self.authorizer = Authorizer(self._own.informers, store)
        self.gate = Gate(self._own.informers, self.metrics)
        plugins = chosen_plugins(settings.enable_admission_plugins, settings.disable_admission_plugins)
        server = Server(self.storage, self.catalog, self.authorizer, self.webhooks)
        admission = Chain([plugin(self._own, server) for plugin in plugins])
        pipeline = Pipeline(self.catalog, self.storage, self.authorizer, admission)
        self._pipeline = measured(self.extensions.before(pipeline.handle, self.authorizer), self.catalog, self.metrics)
        self._dependencies = Dependencies(
            self.storage,
            self.catalog,
            self._own,
            self.authorizer,
            self.authenticator,
            keys.tokens,
            settings.service_cidrs,
            self.dialer,
            self.running,
            self.webhooks,
        )
        withheld = withheld_resources(settings.gates)
        self.catalog.add(each for each in builtin_resources(self._dependencies) if str(each.id) not in withheld)
        self._rediscover()
        self.catalog.on_change(lambda _: self._rediscover())

    def _rediscover(self) -> None:
        least_preferred_first = sorted(self.catalog, key=lambda each: version_rank(each.id.version), reverse=True)
        self._discovery.forms = {each.id: each.form for each in self.catalog}
        self._discovery.replace(Kind(each.id, each.kind, each.namespaced, each.verbs) for each in least_preferred_first)

    def handle(self, request: Request) -> Awaitable[Reply]:
        return self._pipeline(request)

    def intercept(self, around: Callable[[Handler], Handler]) -> None:
        """Put something in front of the pipeline, for every request from now on."""
        self._pipeline = around(self._pipeline)

    def _audited(self, request: Request) -> Awaitable[Reply]:
        assert self.audit
        return self.audit.in_process(request, self.handle, self.authorizer)

    def client(self, user: User, agent: str) -> Client:
        handle = self._audited if self.audit else self.handle
        return in_process(handle, user._replace(groups=(*user.groups, AUTHENTICATED)), agent)

    def context(self, user: User, agent: str, tasks: Tasks) -> Context:
        """What a component needs to run under its own identity."""
        client = reporting_denials(self.client(user, agent))
        return Context(
            client,
            Informers(client, self.clock, tasks, self._decoded),
            self.clock,
            tasks,
            self.settings.gates,
            self._discovery,
            self.metrics,
            self._ledger,
        )

    async def _ensure_namespace(self, name: str) -> None:
        # Even a create that changes nothing would be sent to users' webhooks, which may not be up yet.
        if not await self._own.client.find(NAMESPACES, Key("", name)):
            with suppress(AlreadyExists):
                await self._own.client.create(NAMESPACES, {"metadata": {"name": name}})

    async def start(self, host: str, port: int) -> None:
        """Returns once requests can be served. The `kubernetes` Service leads to `host` and `port`."""
        self.address = (host, port)
        self._own.tasks.spawn(self.webhooks.close_at_end(), "webhook connections")
        await seed_rbac(self.storage, self.catalog)
        await asyncio.gather(*map(self._ensure_namespace, _SYSTEM_NAMESPACES))
        self._own.tasks.keep(lambda: compact_regularly(self.storage.store, self.clock), "compaction")
        await start_upkeep(
            self._dependencies, address_for_pods(self.settings, host), port, alone=not self.storage.store.shared
        )
        # What a user's policy refuses must not stop the start.
        with suppress(ApiError):
            await publish_trust(self._own.client, self.keys.authority, self.keys.front_proxy)
        ApiServices(self._own, self.catalog, self.extensions, self._services, self.keys.front_proxy).start()
        if not self.settings.api_only:
            serve_resource_metrics(self.catalog, self.dialer, self._own)
        await self._own.informers.synced()
