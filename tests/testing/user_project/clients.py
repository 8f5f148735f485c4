"""Each client library with its default configuration. As a program, it prints the servers that they would use."""

import asyncio
import logging

import kopf
import kr8s
import kubernetes
import kubernetes_asyncio
import lightkube
import pykube
from lightkube.resources.core_v1 import Node


def configure(package):
    try:
        package.config.load_incluster_config()
    except package.config.ConfigException:
        return package.config.load_kube_config()


async def _configure_asynchronous():
    if loading := configure(kubernetes_asyncio):
        await loading


async def _count_asynchronously():
    await _configure_asynchronous()
    async with kubernetes_asyncio.client.ApiClient() as client:
        return len((await kubernetes_asyncio.client.CoreV1Api(client).list_node()).items)


def count_nodes():
    configure(kubernetes)
    return [
        len(kubernetes.client.CoreV1Api().list_node().items),
        asyncio.run(_count_asynchronously()),
        len(list(kr8s.get("nodes"))),
        len(list(lightkube.Client().list(Node))),
        len(pykube.Node.objects(pykube.HTTPClient(pykube.KubeConfig.from_env()))),
    ]


def servers():
    """It sends no request."""
    configure(kubernetes)
    asyncio.run(_configure_asynchronous())
    given = {"logger": logging.getLogger(), "settings": kopf.OperatorSettings()}
    logins = kopf.login_via_client, kopf.login_via_pykube, kopf.login_with_kubeconfig
    return {
        kubernetes.client.Configuration.get_default_copy().host,
        kubernetes_asyncio.client.Configuration.get_default_copy().host,
        lightkube.KubeConfig.from_env().get().cluster.server,
        pykube.KubeConfig.from_env().cluster["server"],
        *(login(**given).server for login in logins),
    }, kopf.login_with_service_account(**given) is not None


if __name__ == "__main__":
    print(servers())
