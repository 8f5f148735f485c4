"""Leads client libraries to a test cluster, wherever they would look for a real one."""

import functools
import importlib.abc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_IN_POD = "/var/run/secrets/kubernetes.io/serviceaccount"
# Each of these can send a client elsewhere than its kubeconfig says.
_OVERRIDES = (
    "KUBERNETES_SERVICE_",
    "KUBERNETES_PORT",
    "KUBERNETES_MASTER",
    "PYKUBE_KUBERNETES_",
    "HELM_KUBE",
    "KUBE_CONFIG_PATH",
)
_GENERATED = ("kubernetes", "kubernetes.aio", "kubernetes_asyncio")
_PATCHED = (
    *(f"{package}.config{module}" for package in _GENERATED for module in ("", ".kube_config", ".incluster_config")),
    "lightkube.config.kubeconfig",
    "pykube.config",
    "kr8s._auth",
    "kopf._core.intents.piggybacking",
)


def environment_for(kubeconfig: Path, ambient: Mapping[str, str]) -> dict[str, str]:
    """For a process that must reach this cluster, directly, and no other."""
    kept = {name: value for name, value in ambient.items() if not name.startswith(_OVERRIDES)}
    direct = ",".join(filter(None, [*(ambient.get("no_proxy") or ambient.get("NO_PROXY", "")).split(","), "127.0.0.1"]))
    direct = "*" if direct.startswith("*,") else direct
    return kept | {"KUBECONFIG": str(kubeconfig), "NO_PROXY": direct, "no_proxy": direct}


@contextmanager
def redirected(kubeconfig: Path, account: Path, more: Mapping[str, str] | None = None) -> Iterator[None]:
    """`account` takes the place of a pod's service-account directory. If it is not there, this is no pod."""
    before = dict(os.environ)
    after = environment_for(kubeconfig, before) | dict(more or {})
    changed = [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]
    with ExitStack() as undo:
        undo.callback(_set_environment, changed, before)
        _set_environment(changed, after)
        patcher = _Patcher(undo, str(kubeconfig), account, before.get("KUBECONFIG", "~/.kube/config"))
        for name in _PATCHED:
            if name in sys.modules:
                patcher.patch(sys.modules[name])
        sys.meta_path.insert(0, patcher)
        undo.callback(sys.meta_path.remove, patcher)
        yield


def _set_environment(names: Sequence[str], values: Mapping[str, str]) -> None:
    for name in names:
        if name in values:
            os.environ[name] = values[name]
        else:
            os.environ.pop(name, None)


class _Patcher(importlib.abc.MetaPathFinder):
    """The libraries have the directory's path written into them, so each is changed as it is imported."""

    def __init__(self, undo: ExitStack, kubeconfig: str, account: Path, former_kubeconfig: str) -> None:
        self._undo, self._kubeconfig, self._account, self._former = undo, kubeconfig, account, former_kubeconfig

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _PATCHED:
            return None
        # An earlier redirection is further down the list, and outlasts this one.
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        earlier = next((each for each in finders if isinstance(each, _Patcher)), PathFinder)
        if (spec := earlier.find_spec(name, path, target)) and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                self.patch(module)

            vars(spec.loader)["exec_module"] = execute_and_patch
        return spec

    def patch(self, module: ModuleType) -> None:
        names, account = vars(module), self._account
        if "KUBE_CONFIG_DEFAULT_LOCATION" in names:
            self._undo.callback(setattr, module, "KUBE_CONFIG_DEFAULT_LOCATION", self._former)
            names["KUBE_CONFIG_DEFAULT_LOCATION"] = self._kubeconfig
        if "SERVICE_TOKEN_FILENAME" in names:
            self._replace(module, "SERVICE_TOKEN_FILENAME", str(account / "token"))
            self._replace(module, "SERVICE_CERT_FILENAME", str(account / "ca.crt"))
        if load := vars(names.get("KubeConfig", object)).get("from_service_account"):
            self._replace(module.KubeConfig, "from_service_account", classmethod(self._moved(load.__func__)))
        if "KubeAuth" in names and hasattr(module.KubeAuth, "_load_service_account"):
            self._replace(module.KubeAuth, "_load_service_account", self._moved_for_kr8s(module))
        if "login_with_service_account" in names:
            # It has the server's name written in too. The kubeconfig gives it the same identity.
            self._replace(module, "has_service_account", lambda: False)
            self._silence(names["login_with_service_account"])

    def _replace(self, holder: object, name: str, value: object) -> None:
        self._undo.callback(setattr, holder, name, vars(holder)[name])
        setattr(holder, name, value)

    def _moved(self, load: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(load)
        def moved(cls: type, path: object = _IN_POD, **options: Any) -> Any:
            path = options.pop("service_account", path)
            return load(cls, str(self._account) if str(path).rstrip("/") == _IN_POD else path, **options)

        return moved

    def _moved_for_kr8s(self, module: ModuleType) -> Callable[[Any], Any]:
        load = module.KubeAuth._load_service_account

        def moved(auth: Any) -> Any:
            if str(auth._serviceaccount).rstrip("/") == _IN_POD:
                auth._serviceaccount = str(self._account)
            return load(auth)

        return moved

    def _silence(self, function: Callable[..., object]) -> None:
        """In place, since other modules have imported it by name."""
        self._undo.callback(setattr, function, "__code__", function.__code__)
        function.__code__ = _no_login.__code__


def _no_login(**_: object) -> None:
    return None
