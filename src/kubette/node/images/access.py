"""How this machine reaches registries, whichever pod asks."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from kubette.base.clock import Clock
from kubette.base.errors import UserError
from kubette.node.images.credentials import Credentials
from kubette.node.images.reference import Reference

if TYPE_CHECKING:
    from kubette.node.images.providers import CredentialProviders


class Access(NamedTuple):
    hosts_dir: Path | None = None
    docker_config: Path | None = None
    providers: "CredentialProviders | None" = None

    async def credentials(self, image: Reference) -> list[Credentials]:
        from kubette.node.images.docker_config import stored_credentials

        stored = await stored_credentials(self.docker_config, image) if self.docker_config else []
        return [*stored, *(await self.providers.credentials(image) if self.providers else ())]


class RegistryOptions(NamedTuple):
    """As the flags of the same names give them."""

    hosts_dir: Path | None = None
    image_credential_provider_config: Path | None = None
    image_credential_provider_bin_dir: Path | None = None

    @classmethod
    def of(cls, options: argparse.Namespace) -> Self:
        return cls(*(getattr(options, name) for name in cls._fields))

    def access(self, default_hosts_dir: Path, clock: Clock) -> Access:
        """Raises UserError."""
        config, programs, providers = (
            self.image_credential_provider_config,
            self.image_credential_provider_bin_dir,
            None,
        )
        if self.hosts_dir and not self.hosts_dir.is_dir():
            raise UserError(f"--hosts-dir {self.hosts_dir} is not a directory")
        if config and programs:
            from kubette.node.images.providers import CredentialProviders

            providers = CredentialProviders(config, programs, clock)
        elif config or programs:
            raise UserError("give both --image-credential-provider-config and --image-credential-provider-bin-dir")
        # Path.expanduser raises for a user who has no home.
        docker = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")  # noqa: PTH111
        return Access(self.hosts_dir or default_hosts_dir, Path(docker, "config.json").absolute(), providers)
