"""OpenID discovery, with which others can verify service-account tokens."""

from kubette.apiserver import web
from kubette.apiserver.routes import Routes, json_response
from kubette.base.signing import ALGORITHM, TokenKey
from kubette.rules.tokens import ISSUER

_KEYS_PATH = "/openid/v1/jwks"


def add_issuer(routes: Routes, key: TokenKey) -> None:
    async def configuration(http: web.BaseRequest) -> web.Response:
        return json_response(
            {
                "issuer": ISSUER,
                # The address that the caller used is the one that is known to reach this server from there.
                "jwks_uri": f"https://{http.host}{_KEYS_PATH}",
                "response_types_supported": ["id_token"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": [ALGORITHM],
            }
        )

    async def keys(_: web.BaseRequest) -> web.Response:
        return json_response({"keys": [key.public_jwk()]}, content_type="application/jwk-set+json")

    routes.add("/.well-known/openid-configuration", configuration)
    routes.add(_KEYS_PATH, keys)
