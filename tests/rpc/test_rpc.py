import asyncio
import contextlib
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.rpc.channel import Channel, tcp, unix
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from kubette.rpc.wire import write_field
from tests.support.programs import require
from tests.support.rpc import serving_unix

CRI, ETCD, PLUGIN = api("cri"), api("etcd"), api("device_plugin")
INT = st.integers(-(2**63), 2**63 - 1)


@given(
    st.fixed_dictionaries(
        {
            "privileged": st.booleans(),
            "supplemental_groups": st.lists(INT),
            "masked_paths": st.lists(st.text()),
            "run_as_user": st.none() | st.fixed_dictionaries({"value": INT}),
            "supplemental_groups_policy": st.sampled_from(["Merge", "Strict"]),
        }
    ),
    st.dictionaries(st.text(), st.text()),
)
def test_what_is_encoded_decodes(security, labels):
    name = "runtime.v1.ContainerConfig"
    decoded = CRI.decode(CRI.encode({"labels": labels, "linux": {"security_context": security}}, name), name)
    assert (decoded["labels"], decoded["args"], decoded["windows"]) == (labels, [], None)
    assert security.items() <= decoded["linux"]["security_context"].items()


@given(st.binary(max_size=60))
def test_noise_is_a_message_or_a_value_error(noise):
    with contextlib.suppress(ValueError):
        assert "labels" in CRI.decode(noise, "runtime.v1.ContainerConfig")


def test_packed_numbers_are_read():
    assert api("pod_resources").decode(write_field(3, b"\x01\xac\x02"), "v1.ContainerResources")["cpu_ids"] == [1, 300]


def test_a_field_of_another_type_is_refused():
    with pytest.raises(ValueError, match="wire type"):
        ETCD.decode(write_field(2, "text"), "mvccpb.KeyValue")


def test_deep_nesting_is_refused():
    message = b""
    for _ in range(100):
        message = write_field(2, write_field(4, message))
    with pytest.raises(ValueError, match="nested"):
        ETCD.decode(message, "etcdserverpb.TxnRequest")


async def test_calls_streams_errors_and_a_server_that_goes_away(tmp_path_factory):
    async def devices(_):
        yield {"devices": [{"ID": "a"}]}
        await asyncio.Event().wait()

    async def refuse(_):
        raise RpcError("NOT_FOUND", "no such device")

    path = tmp_path_factory.mktemp("rpc") / "s"
    handlers = {"ListAndWatch": devices, "Allocate": refuse, "PreStartContainer": lambda _: asyncio.Event().wait()}
    with Channel(PLUGIN, unix(path)) as channel:
        async with contextlib.AsyncExitStack() as server:
            await server.enter_async_context(serving_unix(PLUGIN, handlers, path))
            with pytest.raises(RpcError, match="code = NotFound desc = no such device"):
                await channel.call("Allocate", {})
            with pytest.raises(RpcError, match="DeadlineExceeded"):
                await channel.call("PreStartContainer", {}, timeout=0.05)
            with pytest.raises(RpcError, match="Unimplemented"):
                await channel.call("GetDevicePluginOptions", {})
            with pytest.raises(RpcError, match="Unavailable"):
                async with channel.open("ListAndWatch") as stream:
                    await stream.send_message({}, end=True)
                    async for reply in stream:
                        assert reply["devices"] == [{"ID": "a", "health": "", "topology": None}]
                        await server.aclose()
        with pytest.raises(RpcError, match="Unavailable"):
            await channel.call("Allocate", {})


async def test_it_speaks_to_a_server_written_in_go(isolated, tmp_path):
    with subprocess.Popen([require("etcd"), f"--data-dir={tmp_path}"], stderr=subprocess.PIPE, text=True) as etcd:
        try:
            assert any("serving insecure client requests" in line for line in etcd.stderr)
            with Channel(ETCD, tcp("127.0.0.1", 2379)) as channel:
                absent = {"key": b"k", "target": "MOD", "result": "EQUAL", "mod_revision": 0}
                create = {"compare": [absent], "success": [{"request_put": {"key": b"k", "value": b"v"}}]}
                assert [(await channel.call("Txn", create))["succeeded"] for _ in range(2)] == [True, False]
                assert (await channel.call("Range", {"key": b"k"}))["kvs"][0]["value"] == b"v"
        finally:
            etcd.kill()
