"""From a reference to an image's checked content."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kubette.node.images.blobs import CHUNK_BYTES, check_blob, check_diff_id
from kubette.node.images.distribution import Repository
from kubette.node.images.errors import ImageError, explained
from kubette.node.images.manifests import (
    MAX_INDEX_DEPTH,
    Config,
    Descriptor,
    Manifest,
    check_content,
    decode,
    digest_of,
    for_this_machine,
    read_config,
)
from kubette.node.images.reference import Reference, is_digest
from kubette.node.images.staging import Progress, Stage

CONCURRENT_LAYERS = 3


async def resolve(repository: Repository, reference: Reference) -> tuple[str, Manifest]:
    """The digest that the reference stands for, and the manifest under it that suits this machine."""
    content, stated = await repository.document(f"manifests/{reference.digest or reference.tag}")
    manifest = decode(content, Manifest, "the manifest")
    if manifest.schema_version != 2:
        manifest.image_config()  # Says so, where its digest would only seem wrong.
    digest = reference.digest or (stated if is_digest(stated) else digest_of(content))
    check_content(content, digest)
    for _ in range(MAX_INDEX_DEPTH + 1):
        if manifest.manifests is None:
            return digest, manifest
        content = await _document(repository, "manifests", for_this_machine(manifest.manifests))
        manifest = decode(content, Manifest, "the manifest")
    raise ImageError(f"indexes nest more than {MAX_INDEX_DEPTH} deep")


async def download(
    repository: Repository, manifest: Manifest, stage: Stage, stored: Callable[[str], Path], progress: Progress
) -> tuple[Config, dict[str, Path]]:
    """The image's config, and its layers by diff_id. `stored` tells where a layer would be if it were here already."""
    blobs = manifest.layers or []
    config = read_config(await _document(repository, "blobs", manifest.image_config()), len(blobs))
    layers = {diff_id: stage.directory / stored(diff_id).name for diff_id in config.diff_ids}
    slots = asyncio.Semaphore(CONCURRENT_LAYERS)

    async def fetch(diff_id: str, blob: Descriptor) -> None:
        path = layers[diff_id]
        with suppress(FileNotFoundError):
            path.hardlink_to(stored(diff_id))  # The link keeps it, should its image be removed meanwhile.
            progress(blob.digest, blob.size, blob.size)
            return
        with explained(f"layer {blob.digest}"):
            async with slots:
                await _save(repository, blob, path, stage, progress)
            await stage.run(check_blob, path, blob.digest, blob.size, stage.abandoned)
            await stage.run(check_diff_id, path, diff_id, stage.abandoned)

    try:
        async with asyncio.TaskGroup() as group:
            for diff_id, blob in dict(zip(config.diff_ids, blobs, strict=True)).items():
                group.create_task(fetch(diff_id, blob))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return config, layers


async def _document(repository: Repository, kind: str, descriptor: Descriptor) -> bytes:
    content, _ = await repository.document(f"{kind}/{descriptor.digest}")
    return check_content(content, descriptor.digest, descriptor.size)


async def _save(repository: Repository, blob: Descriptor, path: Path, stage: Stage, progress: Progress) -> None:
    progress(blob.digest, received := 0, blob.size)
    with path.open("xb") as file:
        async with repository.get(f"blobs/{blob.digest}") as response:
            async for chunk in response.content.iter_chunked(CHUNK_BYTES):
                if (received := received + len(chunk)) > blob.size:
                    raise ImageError(f"size mismatch: the registry sends more than {blob.size} bytes")
                await stage.run(file.write, chunk)
                progress(blob.digest, received, blob.size)
