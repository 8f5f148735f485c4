import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import INGRESS_CLASSES, INGRESSES, PRIORITY_CLASSES
from kubette.api.ips import parse_cidr, parse_ip
from kubette.api.objects import Key
from kubette.api.status import Forbidden


@pytest.mark.parametrize(("api_only", "state"), [(True, "Unhealthy"), (False, "Healthy")])
async def test_component_statuses_say_what_runs(start_cluster, api_only, state):
    cluster = await start_cluster(api_only=api_only, nodes=0)
    rows = (await cluster.kubectl("get", "componentstatuses", "--no-headers")).splitlines()
    assert [row.split()[:2] for row in rows] == [
        ["scheduler", state],
        ["controller-manager", state],
        ["etcd-0", "Healthy"],
    ]
    assert "Healthy" in await cluster.kubectl("get", "cs", "etcd-0")


async def test_the_system_priority_classes_stay(api):
    with pytest.raises(Forbidden, match="system priority class"):
        await api.client.delete(PRIORITY_CLASSES, Key("", "system-node-critical"))
    assert [each["value"] for each in await api.client.list(PRIORITY_CLASSES)] == [2_000_000_000, 2_000_001_000]


async def test_an_ingress_without_a_class_gets_the_newest_default(api):
    for name, is_default in (("older", "true"), ("newer", "true"), ("plain", "false")):
        metadata = {"name": name, "annotations": {"ingressclass.kubernetes.io/is-default-class": is_default}}
        await api.client.create(INGRESS_CLASSES, {"metadata": metadata, "spec": {"controller": "example.com/c"}})
        await api.advance(1)

    async def class_of(annotations=None, **spec):
        metadata = {"generateName": "web-", "namespace": "default", "annotations": annotations}
        spec["defaultBackend"] = {"service": {"name": "web", "port": {"number": 80}}}
        return (await api.client.create(INGRESSES, {"metadata": metadata, "spec": spec}))["spec"].get(
            "ingressClassName"
        )

    assert await class_of() == "newer"
    assert await class_of(ingressClassName="own") == "own"
    assert await class_of({"kubernetes.io/ingress.class": "own"}) is None


@given(st.ip_addresses(v=4), st.integers(0, 32))
def test_old_spellings_of_an_address_read_as_that_address(address, bits):
    padded = ".".join(f"{octet:03}" for octet in address.packed)
    assert parse_ip(padded) == parse_ip(f"::ffff:{address}") == address
    assert parse_cidr(f"{padded}/{bits:03}") == parse_cidr(f"::ffff:{address}/{bits + 96}")
    assert parse_cidr(f"{address}/{bits}") == ipaddress.ip_interface((address, bits))


@given(st.text("0123456789af:./% ", max_size=24))
def test_any_text_is_an_address_or_none(text):
    for parse in (parse_ip, parse_cidr):
        assert (found := parse(text)) is None or parse(str(found)) == found
