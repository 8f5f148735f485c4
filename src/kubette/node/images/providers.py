"""The kubelet's credential provider plugins."""

import logging
import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from kubette.api.checks import each, must, one_of, required, unique
from kubette.api.timestamps import parse_duration
from kubette.base.clock import Clock, Instant
from kubette.base.errors import UserError
from kubette.base.tasks import Turns
from kubette.node.images.credentials import Credentials, covers, credentials_for, location
from kubette.node.images.errors import ImageError
from kubette.node.images.manifests import decode
from kubette.node.images.programs import ask
from kubette.node.images.reference import Reference
from kubette.schema.config_files import duration, read_struct

log = logging.getLogger(__name__)

_VERSIONS = ("v1", "v1beta1", "v1alpha1")
_PLAIN_NAME = must(lambda name: name not in (".", "..") and not {"/", " "} & set(name), "must be a plain file name")
_PATTERN = must(lambda pattern: location(pattern)[0], "must begin with a host")


class _Variable(msgspec.Struct):
    name: Annotated[str, required()]
    value: str = ""


class _Provider(msgspec.Struct, rename="camel"):
    name: Annotated[str, required(_PLAIN_NAME)]
    match_images: Annotated[tuple[str, ...], required(each(_PATTERN))]
    default_cache_duration: Annotated[str, required(duration)]
    api_version: Annotated[str, required(one_of(*(f"credentialprovider.kubelet.k8s.io/{v}" for v in _VERSIONS)))]
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


class _Configuration(msgspec.Struct):
    providers: Annotated[tuple[_Provider, ...], required(unique("name"))]


class _Response(msgspec.Struct, rename="camel"):
    api_version: str
    kind: Literal["CredentialProviderResponse"]
    cache_key_type: Literal["Image", "Registry", "Global"]
    cache_duration: str | None = None
    auth: dict[str, dict[str, str]] | None = None


class _Cached(NamedTuple):
    docker_config: bytes
    until: Instant


class CredentialProviders:
    def __init__(self, config: Path, programs: Path, clock: Clock) -> None:
        """`config` is a CredentialProviderConfig, or a directory of them. Raises UserError."""
        self._programs, self._clock = programs, clock
        self._providers: dict[str, _Provider] = {}
        self._cache: dict[tuple[str, str], _Cached] = {}
        self._turns = Turns()
        endings, versions = (".json", ".yaml", ".yml"), [f"kubelet.config.k8s.io/{each}" for each in _VERSIONS]
        files = sorted(each for each in config.iterdir() if each.suffix in endings) if config.is_dir() else [config]
        if not files:
            raise UserError(f"{config} holds no credential provider configuration ({', '.join(endings)})")
        for file in files:
            what = "credential provider configuration"
            for provider in read_struct(file, what, _Configuration, "CredentialProviderConfig", versions).providers:
                if self._providers.setdefault(provider.name, provider) is not provider:
                    raise UserError(f"{file} names the provider {provider.name}, as an earlier file does")
                if not ((program := programs / provider.name).is_file() and os.access(program, os.X_OK)):
                    raise UserError(f"{file} names the provider {provider.name}, but {program} is not a program")

    async def credentials(self, image: Reference) -> list[Credentials]:
        """A plugin that fails is logged and passed over."""
        configs = []
        for provider in self._providers.values():
            if any(covers(*location(pattern), image) for pattern in provider.match_images):
                try:
                    # Pulls that wait here find the answer in the cache.
                    async with self._turns[f"{provider.name} {image.registry}"]:
                        configs.append(await self._answer(provider, image))
                except (ImageError, ValueError) as error:
                    log.warning("the credential provider %s failed for %s: %s", provider.name, image.name, error)
        return credentials_for(image.name, configs)

    async def _answer(self, provider: _Provider, image: Reference) -> bytes:
        keys = {"Image": image.name, "Registry": image.registry, "Global": ""}
        self._cache = {key: cached for key, cached in self._cache.items() if self._clock.now() < cached.until}
        for key in keys.values():
            if cached := self._cache.get((provider.name, key)):
                return cached.docker_config
        request = {"kind": "CredentialProviderRequest", "apiVersion": provider.api_version, "image": image.name}
        command, env = [str(self._programs / provider.name), *provider.args], {v.name: v.value for v in provider.env}
        response = decode(await ask(command, msgspec.json.encode(request) + b"\n", env), _Response, "its answer")
        if response.api_version != provider.api_version:
            raise ImageError(f"it answered in {response.api_version}, not {provider.api_version}")
        until = self._clock.now() + parse_duration(response.cache_duration or provider.default_cache_duration)
        cached = _Cached(msgspec.json.encode({"auths": response.auth or {}}), until)
        self._cache[provider.name, keys[response.cache_key_type]] = cached
        return cached.docker_config
