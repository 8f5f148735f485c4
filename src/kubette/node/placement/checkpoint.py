"""A file in which a manager keeps its assignments across restarts."""

import hashlib
import logging
from pathlib import Path

import msgspec

from kubette.api.objects import Object
from kubette.base import formats
from kubette.base.errors import UserError
from kubette.base.files import write_atomically

log = logging.getLogger(__name__)


def _checksum(state: object) -> str:
    return hashlib.sha256(msgspec.json.encode(state)).hexdigest()


class Checkpoint:
    def __init__(self, path: Path | None, content: bytes | None = None) -> None:
        """Without a path it lives in `content` alone."""
        self.path, self.content = path, content

    def read(self) -> Object | None:
        """None if there is none yet. Raises UserError."""
        try:
            self.content = self.path.read_bytes() if self.path else self.content
            if self.content is None:
                return None
            file = msgspec.json.decode(self.content, type=dict)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.refuse(f"it cannot be read ({error.strerror})") from None
        except (ValueError, RecursionError, msgspec.MsgspecError):
            raise self.refuse("it is damaged") from None
        version, state = file.get("version"), file.get("state")
        formats.refuse_newer(self.path, version, formats.CHECKPOINT)
        if version != formats.CHECKPOINT or not isinstance(state, dict) or file.get("checksum") != _checksum(state):
            raise self.refuse("it is damaged")
        return state

    def write(self, state: Object) -> None:
        """Raises OSError."""
        content = msgspec.json.encode({"version": formats.CHECKPOINT, "checksum": _checksum(state), "state": state})
        if self.path and content != self.content:
            write_atomically(self.path, content)
        self.content = content

    def try_write(self, state: Object) -> None:
        """For a state that the next start can work out again, such as one with a pod fewer."""
        try:
            self.write(state)
        except OSError as error:
            log.warning("cannot write %s: %s", self.path, error.strerror)

    def resume(self, policy: str) -> Object | None:
        """The state, which must be one that this policy wrote."""
        if (state := self.read()) is not None and state.get("policyName") != policy:
            raise self.refuse(f'it is of the policy "{state.get("policyName")}", and "{policy}" is configured')
        return state

    def refuse(self, why: str) -> UserError:
        return UserError(f"could not restore state from checkpoint: {why}. Remove {self.path} and start again")
