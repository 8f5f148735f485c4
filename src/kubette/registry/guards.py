"""What the registry asks of the layers above it before it acts."""

from typing import Protocol

from kubette.api.request import Request
from kubette.registry.resource import Write


class Authorization(Protocol):
    async def require(self, request: Request) -> None:
        """Raise Forbidden unless the request's user may make it."""


class Admission(Protocol):
    async def mutate(self, write: Write) -> None:
        """May change or replace `write.obj`, or raise an ApiError."""

    async def validate(self, write: Write) -> None:
        """Sees the object as it will be stored, and may raise an ApiError."""
