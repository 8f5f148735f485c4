"""Runs the programs that know a registry's credentials."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE

from kubette.node.images.errors import ImageError

_PATIENCE_SECONDS = 60


async def ask(command: Sequence[str], question: bytes, env: Mapping[str, str] | None = None) -> bytes:
    """Its output, given `question` as its input. `env` adds to the environment."""
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env={**os.environ, **(env or {})}
        )
    except OSError as error:
        raise ImageError(f"cannot run {command[0]}: {error.strerror}") from None
    assert process.stdin and process.stdout and process.stderr
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            # It may have answered and ended without reading. uvloop then raises RuntimeError.
            with suppress(OSError, RuntimeError):
                process.stdin.write(question)
                process.stdin.close()
            answer, complaint, code = await asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
    except TimeoutError:
        raise ImageError(f"{command[0]} gave no answer in {_PATIENCE_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    if code:
        # Credential helpers complain on their standard output. An answer with secrets is JSON.
        said = complaint or (b"" if b"{" in answer else answer)
        raise ImageError(f"{command[0]} exited with {code}: {said.decode(errors='replace').strip()[:500]}")
    return answer
