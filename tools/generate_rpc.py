"""Writes src/kubette/rpc/tables: the names, numbers and types of the gRPC messages that kubette uses.

Usage: python -m tools.generate_rpc, with upstream's kubelet on PATH. It carries the descriptors of all of them.
"""

import json
import shutil
import sys
from pathlib import Path

from tools.generate_schema.descriptors import Parts, children, descriptors

TABLES = Path(__file__).parents[1] / "src/kubette/rpc/tables"

# By table: the services, each with the methods that are wanted, or with none for all.
WANTED = {
    "health": {"grpc.health.v1.Health": "Check"},
    "etcd": {
        "etcdserverpb.KV": "Range Put DeleteRange Txn Compact",
        "etcdserverpb.Watch": "",
        "etcdserverpb.Lease": "LeaseGrant LeaseRevoke LeaseKeepAlive",
        "etcdserverpb.Maintenance": "Status Alarm Defragment",
    },
    "cri": {
        "runtime.v1.RuntimeService": "Version Status UpdateRuntimeConfig RunPodSandbox StopPodSandbox RemovePodSandbox"
        " PodSandboxStatus ListPodSandbox UpdatePodSandboxResources CreateContainer StartContainer StopContainer"
        " RemoveContainer ListContainers ContainerStatus UpdateContainerResources ReopenContainerLog ExecSync Exec"
        " Attach PortForward ContainerStats",
        "runtime.v1.ImageService": "",
    },
    "device_plugin": {"v1beta1.Registration": "", "v1beta1.DevicePlugin": ""},
    "plugin_registration": {"pluginregistration.Registration": ""},
    "pod_resources": {"v1.PodResourcesLister": ""},
    "dra": {"k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": ""},
    "csi": {"csi.v1.Node": ""},
}
_SCALARS = {1: "double", 3: "int", 4: "uint", 5: "int", 8: "bool", 9: "string", 12: "bytes", 13: "uint"}
_REPEATED, _MAP_ENTRY = 3, 7


class Descriptors:
    def __init__(self, program: bytes) -> None:
        self.messages: dict[str, Parts] = {}
        self.enums: dict[str, Parts] = {}
        self.services: dict[str, Parts] = {}
        for parts in descriptors(program):
            package = dict(parts).get(2, b"").decode()
            self.services |= {f"{package}.{_name(each)}": each for each in children(parts, 6)}
            self._collect(f".{package}", children(parts, 4), children(parts, 5))

    def _collect(self, scope: str, messages: list[Parts], enums: list[Parts]) -> None:
        self.enums |= {f"{scope}.{_name(each)}": each for each in enums}
        for each in messages:
            self.messages[name := f"{scope}.{_name(each)}"] = each
            self._collect(name, children(each, 3), children(each, 4))

    def table(self, services: dict[str, str]) -> dict[str, dict]:
        table: dict[str, dict] = {"methods": {}, "messages": {}, "enums": {}}
        for service, wanted in services.items():
            for method in map(dict, children(self.services[service], 2)):
                name = method[1].decode()
                if not wanted or name in wanted.split():
                    types = [self._use(method[number].decode(), table) for number in (2, 3)]
                    table["methods"][name] = [service, *types, bool(method.get(5)), bool(method.get(6))]
        return table

    def _use(self, name: str, table: dict[str, dict]) -> str:
        """Put a type into the table, with all that it needs, and return how the table spells it."""
        short = name.removeprefix(".")
        if name in self.enums:
            table["enums"][short] = {each[1].decode(): each[2] for each in map(dict, children(self.enums[name], 2))}
            return short
        fields = list(map(dict, children(self.messages[name], 2)))
        if any(dict(options).get(_MAP_ENTRY) for options in children(self.messages[name], 7)):
            assert self._type(fields[0], table) == "string"
            return "{}" + self._type(fields[1], table)
        if short not in table["messages"]:
            table["messages"][short] = entry = {}
            for field in fields:
                entry[field[1].decode()] = [field[3], self._type(field, table)]
        return short

    def _type(self, field: dict, table: dict[str, dict]) -> str:
        element = self._use(field[6].decode(), table) if 6 in field else _SCALARS[field[5]]
        return f"[]{element}" if field[4] == _REPEATED and not element.startswith("{}") else element


def _name(parts: Parts) -> str:
    return dict(parts)[1].decode()


def _section(name: str, rows: dict) -> str:
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(rows.items()))
    return f'"{name}": {{\n{lines}\n}}'


if __name__ == "__main__":
    found = Descriptors(Path(shutil.which("kubelet") or sys.exit("kubelet is not on PATH")).read_bytes())
    for name, services in WANTED.items():
        sections = ",\n".join(_section(*each) for each in found.table(services).items())
        (TABLES / f"{name}.json").write_text(f"{{{sections}}}\n")
