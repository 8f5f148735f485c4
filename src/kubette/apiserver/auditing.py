"""Follows one HTTP request for the audit log."""

from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.apiserver import web
from kubette.auth.audit import AuditLog
from kubette.auth.authorization import Authorizer
from kubette.rules.access import Access

# What is logged if the client leaves before there is an answer.
_UNANSWERED = 504


class Trail:
    def __init__(self, log: AuditLog, http: web.BaseRequest) -> None:
        self._log, self._http, self._code = log, http, _UNANSWERED
        self.entry = log.begin(
            http.raw_path, http.method.lower(), http.headers.get("User-Agent", ""), http.remote or ""
        )

    async def asked(self, request: Request | None, access: Access, authorizer: Authorizer) -> None:
        self.entry.acting_as, self.entry.request = access.user, request
        await self._log.note_decision(self.entry, authorizer, access)

    def streaming(self) -> None:
        self._code = 101 if "Upgrade" in self._http.headers else 200
        self._log.write(self.entry, self._code, started=True)

    def ended(self, response: web.StreamResponse | None, error: ApiError | None) -> None:
        if response is not None and not response.prepared:
            response.headers["Audit-Id"] = self.entry.id
        self._log.write(self.entry, self._code if response is None else response.status, error)
