"""Asks the API what someone else may do."""

from kubette.api.ids import SUBJECT_ACCESS_REVIEWS
from kubette.client.client import Client
from kubette.rules.access import Access
from kubette.rules.identities import MASTERS


async def is_allowed(client: Client, access: Access) -> bool:
    if MASTERS in access.user.groups:
        return True
    return bool((await client.create(SUBJECT_ACCESS_REVIEWS, access.review()))["status"]["allowed"])
