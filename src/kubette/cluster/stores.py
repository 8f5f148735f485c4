"""Opens the store that the settings choose, with the cluster's keys."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from kubette.base.errors import UserError
from kubette.base.metrics import Labels, Metrics
from kubette.cluster.data_dir import DataDir
from kubette.cluster.keys import Keys, load_keys, local_pems, read_keys
from kubette.cluster.settings import Settings
from kubette.store.memory import MemoryStore
from kubette.store.sealing import Secret
from kubette.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from kubette.store.etcd.site import Site


def secret_of(settings: Settings) -> Secret | None:
    return Secret.read(settings.secret_file) if settings.secret_file else None


@asynccontextmanager
async def opened_store(settings: Settings) -> AsyncIterator[tuple[MemoryStore, Keys]]:
    store: MemoryStore
    if settings.etcd:
        async with etcd_site(settings) as site:
            if not await site.holds_cluster():
                await site.create(local_pems(None))
            store, pems = await site.open()
            try:
                yield store, read_keys(pems)
            finally:
                await store.close()
        return
    data_dir = DataDir(settings.data_dir) if settings.data_dir else None
    keys = load_keys(data_dir)
    store = SqliteStore(data_dir.database, secret_of(settings)) if data_dir else MemoryStore()
    try:
        yield store, keys
    finally:
        await store.close()


def measure_store(metrics: Metrics, store: MemoryStore, settings: Settings) -> None:
    """`kubette status` reads these."""

    def counts() -> dict[Labels, float]:
        return {(resource,): count for resource, (count, _) in store.sizes().items()}

    def object_bytes() -> dict[Labels, float]:
        return {(): sum(size for _, size in store.sizes().values())}

    def file_bytes() -> dict[Labels, float]:
        if settings.etcd or not settings.data_dir:
            return {}
        return {("sqlite",): sum(file.stat().st_size for file in DataDir(settings.data_dir).database_files())}

    metrics.gauge("apiserver_storage_objects", "Stored objects.", counts, "resource")
    metrics.gauge("kubette_storage_object_bytes", "The size of all stored objects, as JSON.", object_bytes)
    metrics.gauge("apiserver_storage_size_bytes", "The size of the database's files.", file_bytes, "storage_cluster_id")


@asynccontextmanager
async def etcd_site(settings: Settings) -> AsyncIterator["Site"]:
    from kubette.store.etcd.members import Members
    from kubette.store.etcd.site import Site

    if not (secret := secret_of(settings)):
        raise UserError("a store on etcd needs --secret-file, the same on every server: it encrypts the cluster's keys")
    members = Members(settings.etcd, _etcd_tls(settings))
    try:
        yield Site(members, settings.etcd_prefix, secret)
    finally:
        await members.close()


def _etcd_tls(settings: Settings) -> ssl.SSLContext | None:
    authority, certificate, key = settings.etcd_ca, settings.etcd_cert, settings.etcd_key
    if key and not certificate:
        raise UserError("--etcd-key needs --etcd-cert")
    if not (authority or certificate):
        return None
    reading: object = authority
    try:
        context = ssl.create_default_context(cafile=authority)
        # Since Python 3.13 it would refuse the CAs that etcd's usual tools make, which etcd's own clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate:
            reading = f"{certificate} with the key in {key or certificate}"
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise UserError(f"cannot use {reading} for etcd: {error.strerror}") from None
    context.set_alpn_protocols(["h2"])
    return context
