"""The runtime's images. It pulls them itself, with the credentials that the node finds."""

from collections.abc import Sequence
from contextlib import suppress

from kubette.node.cri.link import Link, Unanswered
from kubette.node.cri.messages import image_status
from kubette.node.images import Credentials, ImageError, InvalidReference, Reference, parse_reference
from kubette.node.images.access import Access
from kubette.node.runtime import ImagePullFailure, ImageStatus, InvalidImageName, RuntimeFailure


def _parsed(reference: str) -> Reference:
    try:
        return parse_reference(reference)
    except InvalidReference as error:
        raise InvalidImageName(str(error)) from None


class CriImages:
    def __init__(self, link: Link, access: Access, sandbox_image: str) -> None:
        self._link, self._access, self._sandbox_image = link, access, sandbox_image
        with suppress(InvalidReference):
            self._sandbox_image = str(parse_reference(sandbox_image))

    async def _find(self, name: str) -> ImageStatus | None:
        image = (await self._link.call("ImageStatus", {"image": {"image": name}}))["image"]
        return image_status(image) if image else None

    async def image_status(self, reference: str) -> ImageStatus | None:
        _parsed(reference)
        return await self._find(reference)

    async def pull_image(self, reference: str, credentials: Sequence[Credentials] = ()) -> ImageStatus:
        name, failures = _parsed(reference), []
        try:
            logins = dict.fromkeys([*credentials, *await self._access.credentials(name)])
        except ImageError as error:
            raise ImagePullFailure(str(error)) from None
        for auth in [login._asdict() for login in logins] or [{}]:
            try:
                # A large image takes as long as it takes. The runtime gives up on one that makes no progress.
                pulled = await self._link.call("PullImage", {"image": {"image": str(name)}, "auth": auth or None}, None)
                if image := await self._find(pulled["image_ref"]):
                    return image
                failures.append("the image was removed as soon as it was pulled")
            except RuntimeFailure as error:
                failures.append(str(error))
                if isinstance(error, Unanswered):
                    break
        raise ImagePullFailure("; ".join(dict.fromkeys(failures)))

    async def _in_use(self) -> set[str]:
        """By anybody's containers."""
        containers = (await self._link.call("ListContainers", {}))["containers"]
        return {each[field] for each in containers for field in ("image_ref", "image_id")}

    async def list_images(self) -> list[ImageStatus]:
        images, used = (await self._link.call("ListImages", {}))["images"], await self._in_use()
        return [
            image._replace(
                in_use=not used.isdisjoint([image.id, *image.repo_digests]),
                pinned=image.pinned or self._sandbox_image in (*image.names, *image.repo_digests),
            )
            for image in map(image_status, images)
        ]

    async def remove_image(self, image_id: str) -> None:
        if any(image.id == image_id and image.in_use for image in await self.list_images()):
            raise RuntimeFailure(f"the image {image_id} is in use")
        await self._link.end("RemoveImage", {"image": {"image": image_id}})
