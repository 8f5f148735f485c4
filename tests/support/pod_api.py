"""Pods written as flow YAML, and what the API answers to them."""

import pytest
import yaml

from kubette.api.ids import PODS, SERVICE_ACCOUNTS
from kubette.api.objects import Key
from kubette.api.request import STRATEGIC_PATCH, Request
from kubette.api.status import Invalid

WEB = Key("default", "web")


def flow(text):
    return yaml.load(f"{{{text}}}", yaml.CSafeLoader)


def pod(spec="", container="", meta=""):
    return {
        "metadata": {"namespace": WEB.namespace, "name": WEB.name, **flow(meta)},
        "spec": {"containers": [{"name": "main", "image": "web:1", **flow(container)}], **flow(spec)},
    }


class Pods:
    """A cluster with no controllers, whose default namespace is ready for pods."""

    def __init__(self, cluster):
        self.cluster, self.client = cluster, cluster.client

    @classmethod
    async def of(cls, cluster):
        await cls(cluster).add(SERVICE_ACCOUNTS, "metadata: {namespace: default, name: default}")
        return cls(cluster)

    async def add(self, resource, text):
        await self.client.create(resource, flow(text))
        await self.cluster.settle()

    async def create(self, spec="", container="", meta=""):
        return await self.client.create(PODS, pod(spec, container, meta))

    async def patch(self, text, subresource=""):
        return await self.client.patch(PODS, WEB, flow(text), subresource, patch_type=STRATEGIC_PATCH)

    async def warnings(self, obj, resource=PODS):
        await self.client.send(request := Request("create", resource, WEB.namespace, body=obj))
        return request.warnings


async def causes(call):
    with pytest.raises(Invalid) as refusal:
        await call
    return {f"{each['field']} {each['reason'].removeprefix('FieldValue')}" for each in refusal.value.details["causes"]}
