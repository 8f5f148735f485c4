"""What every namespace gets: its default ServiceAccount, and the cluster's CA certificate."""

from collections.abc import Iterable

from kubette.api.ids import CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS, ResourceId
from kubette.api.objects import Key, Object, is_terminating, name_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own


class _InEveryNamespace(Reconciler):
    """Keeps one object in each namespace, with the fields of `content`."""

    def __init__(self, context: Context, resource: ResourceId, name: str, content: Object) -> None:
        super().__init__(context)
        self._resource, self._name, self._content = resource, name, content
        self._selector = f"metadata.name={name}"
        self._existing = self.informers.informer(resource, fields=self._selector).cache

    def triggers(self) -> Iterable[Trigger]:
        in_namespace = Trigger(NAMESPACES, lambda namespace: (Key(name_of(namespace), self._name),))
        return (in_namespace, own(self._resource, fields=self._selector))

    async def reconcile(self, key: Key) -> None:
        namespace, existing = self.informers[NAMESPACES].get(Key("", key.namespace)), self._existing.get(key)
        if namespace is None or is_terminating(namespace):
            return
        if existing is None:
            await self.client.create(self._resource, {"metadata": key._asdict(), **self._content})
        elif existing | self._content != existing:
            await self.client.update(self._resource, existing | self._content)


class DefaultServiceAccounts(_InEveryNamespace):
    name = "serviceaccount-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context, SERVICE_ACCOUNTS, "default", {})


class RootCaPublisher(_InEveryNamespace):
    name = "root-ca-certificate-publisher-controller"

    def __init__(self, context: Context, certificate: bytes) -> None:
        super().__init__(context, CONFIG_MAPS, "kube-root-ca.crt", {"data": {"ca.crt": certificate.decode()}})
