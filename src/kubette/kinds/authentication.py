"""TokenReview and SelfSubjectReview."""

from kubette.api.ids import SELF_SUBJECT_REVIEWS, TOKEN_REVIEWS
from kubette.api.objects import Object, dig
from kubette.api.status import BadRequest, Unauthorized
from kubette.api.timestamps import format_time
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.reviews import review
from kubette.registry.resource import Resource, Write
from kubette.rules.identities import user_info


async def _who_am_i(write: Write) -> Object:
    write.obj["metadata"] = {"creationTimestamp": format_time(write.now)}
    return {"userInfo": user_info(write.request.user)}


def resources(dependencies: Dependencies) -> list[Resource]:
    async def whose_token(write: Write) -> Object:
        if not (token := dig(write.obj, "spec", "token")):
            raise BadRequest("token is required for TokenReview in authentication")
        try:
            user, audiences = await dependencies.tokens.review_token(token, write.obj["spec"].get("audiences", ()))
        except Unauthorized as refusal:
            why = f"[invalid bearer token, {refusal.message}]" if refusal.message else "invalid bearer token"
            return {"user": {}, "error": why}
        return {"authenticated": True, "user": user_info(user), "audiences": audiences}

    return [
        review(TOKEN_REVIEWS, "TokenReview", whose_token),
        review(SELF_SUBJECT_REVIEWS, "SelfSubjectReview", _who_am_i),
    ]
