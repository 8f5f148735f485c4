"""Gives the default class to a new Ingress that names none."""

from kubette.admission.plugin import Plugin
from kubette.api.ids import INGRESS_CLASSES, INGRESSES
from kubette.api.objects import annotations_of, name_of
from kubette.registry.resource import Write
from kubette.rules.cluster_network import is_default_class


class DefaultIngressClass(Plugin):
    name = "DefaultIngressClass"
    resources = (INGRESSES,)

    async def mutate(self, write: Write) -> None:
        spec = write.obj["spec"]
        if write.operation != "CREATE" or "ingressClassName" in spec:
            return
        if "kubernetes.io/ingress.class" in annotations_of(write.obj):
            return
        classes = await self.client.list(INGRESS_CLASSES)
        if defaults := [each for each in classes if is_default_class(each)]:
            # The newest, and of those the first by name.
            spec["ingressClassName"] = name_of(max(defaults, key=lambda each: each["metadata"]["creationTimestamp"]))
