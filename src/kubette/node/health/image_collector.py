"""Removes images that no pod uses and that can be pulled again."""

import logging
import math
from collections.abc import Sequence

from kubette.api.timestamps import parse_duration
from kubette.base.clock import Instant
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.runtime import DiskStats, ImageStatus, Runtime, RuntimeFailure

log = logging.getLogger(__name__)


class ImageCollector:
    def __init__(self, runtime: Runtime, config: KubeletConfig) -> None:
        self._runtime, self._config = runtime, config
        self._youngest = parse_duration(config.image_minimum_gc_age)
        self._oldest = parse_duration(config.image_maximum_gc_age) or math.inf
        self.images: Sequence[ImageStatus] = ()
        self._trouble = ""
        self._arrived: dict[str, Instant] = {}
        self._used: dict[str, Instant] = {}

    async def look(self, now: Instant) -> None:
        """Ages count from when an image was first seen here."""
        try:
            self.images, self._trouble = await self._runtime.list_images(), ""
        except RuntimeFailure as error:  # A damaged store must not keep the node from watching its memory.
            if self._trouble != str(error):
                log.warning("%s", error)
            self.images, self._trouble = (), str(error)
        self._arrived = {image.id: self._arrived.get(image.id, now) for image in self.images}
        self._used = {image.id: now if image.in_use else self._used.get(image.id, now) for image in self.images}

    async def tidy(self, disk: DiskStats, now: Instant) -> None:
        """Remove what has lain unused for too long and, past the high threshold, enough to get to the low one."""
        high, low = self._config.image_gc_high_threshold_percent, self._config.image_gc_low_threshold_percent
        taken = disk.capacity_bytes - disk.available_bytes
        too_full = high < 100 and taken * 100 >= high * disk.capacity_bytes
        await self.free(taken - disk.capacity_bytes * low // 100 if too_full else 0, now)

    async def free(self, wanted: float, now: Instant) -> None:
        """Remove that many bytes if there are so many, beginning with the image that has been unused the longest."""
        spare = [i for i in self.images if not (i.in_use or i.pinned) and now >= self._arrived[i.id] + self._youngest]
        for image in sorted(spare, key=lambda image: self._used[image.id]):
            if wanted <= 0 and now < self._used[image.id] + self._oldest:
                break
            try:
                await self._runtime.remove_image(image.id)
            except RuntimeFailure as error:  # A pod may just have taken it.
                log.info("%s", error)
            else:
                log.info("removed the unused image %s", (*image.names, image.id)[0])
                wanted -= image.size
                self.images = [other for other in self.images if other is not image]
