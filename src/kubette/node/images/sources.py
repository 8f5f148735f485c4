"""The hosts that may have an image, and the credentials for each, tried in order."""

import logging
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Self, TypeVar

from kubette.node.images.access import Access
from kubette.node.images.credentials import Credentials
from kubette.node.images.distribution import Repository
from kubette.node.images.errors import ImageError, Unauthorized
from kubette.node.images.hosts import Capability, RegistryHost, hosts_for
from kubette.node.images.reference import Reference

log = logging.getLogger(__name__)

_T = TypeVar("_T")


class _Source:
    def __init__(self, host: RegistryHost) -> None:
        self.host = host
        self.untried: list[Credentials | None] | None = None
        self.repository: Repository | None = None
        self.failure: ImageError | None = None


class Sources:
    """For one pull. A host that has failed is not asked again."""

    def __init__(
        self,
        reference: Reference,
        credentials: Sequence[Credentials],
        access: Access,
        tls: ssl.SSLContext | None,
        timeout: float,
    ) -> None:
        self._reference, self._credentials, self._access, self._timeout = reference, credentials, access, timeout
        hosts = hosts_for(reference.registry, access.hosts_dir)
        self._sources = [_Source(host._replace(tls=host.tls or tls)) for host in hosts]
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def first(self, capability: Capability, job: Callable[[Repository], Awaitable[_T]]) -> _T:
        """What `job` gives on the first host where it succeeds."""
        able = [source for source in self._sources if capability in source.host.capabilities]
        for source in able:
            try:
                if source.failure is None:
                    return await self._with_credentials(source, job)
            except ImageError as error:
                log.info("%s: %s", source.host.url, error)
                source.failure = error
        if not able or not (last := able[-1].failure):
            raise ImageError(f'hosts.toml gives no host of {self._reference.registry} the capability "{capability}"')
        earlier = "".join(f"; mirror {source.host.url.origin()}: {source.failure}" for source in able[:-1])
        raise type(last)(f"{last}{earlier}") from last

    async def _with_credentials(self, source: _Source, job: Callable[[Repository], Awaitable[_T]]) -> _T:
        if source.untried is None:
            source.untried = await self._candidates(source.host)
        while True:
            if source.repository is None:
                repository = Repository(self._reference, source.host, source.untried.pop(0), self._timeout)
                source.repository = await self._stack.enter_async_context(repository)
            try:
                return await job(source.repository)
            except Unauthorized:
                if not source.untried:
                    raise
                source.repository = None

    async def _candidates(self, host: RegistryHost) -> list[Credentials | None]:
        """A mirror never sees the registry's passwords. A stale login of the machine's must not bar a public image."""
        image, given = self._reference, self._credentials
        if host.is_mirror:
            image, given = image._replace(registry=host.url.host_port_subcomponent or ""), ()
        return list(dict.fromkeys([*given, *await self._access.credentials(image), *([] if given else [None])]))
