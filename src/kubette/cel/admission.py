"""What the expressions of admission policies and match conditions may use, and what they must give."""

from collections.abc import Mapping

from kubette.cel.environment import Environment, Program
from kubette.cel.errors import CompileError
from kubette.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK
from kubette.cel.types import BOOL, DYN, INT, NULL, OPTIONAL, STRING, TIMESTAMP, Type, list_of, map_of, object_of


def _record(name: str, texts: str, /, **others: Type) -> Type:
    return object_of(f"kubernetes.{name}", dict.fromkeys(texts.split(), STRING) | others)


_TEXTS, _TEXT_MAP = list_of(STRING), map_of(STRING, STRING)
_KIND = _record("GroupVersionKind", "group version kind")
_RESOURCE = _record("GroupVersionResource", "group version resource")
_REQUEST = _record(
    "AdmissionRequest",
    "subResource requestSubResource name namespace operation",
    kind=_KIND,
    resource=_RESOURCE,
    requestKind=_KIND,
    requestResource=_RESOURCE,
    userInfo=_record("UserInfo", "username uid", groups=_TEXTS, extra=map_of(STRING, _TEXTS)),
    dryRun=BOOL,
    options=DYN,
)
_NAMESPACE = _record(
    "Namespace",
    "",
    metadata=_record(
        "NamespaceMetadata",
        "name generateName namespace UID resourceVersion",
        labels=_TEXT_MAP,
        annotations=_TEXT_MAP,
        creationTimestamp=TIMESTAMP,
        deletionTimestamp=TIMESTAMP,
        deletionGracePeriodSeconds=INT,
        generation=INT,
        finalizers=_TEXTS,
    ),
    spec=_record("NamespaceSpec", "", finalizers=_TEXTS),
    status=_record(
        "NamespaceStatus",
        "phase",
        conditions=list_of(_record("NamespaceCondition", "status type message reason", lastTransitionTime=TIMESTAMP)),
    ),
)
_AUTHORIZERS = {"authorizer": AUTHORIZER, "authorizer.requestResource": RESOURCE_CHECK}


class Compiler:
    """For one policy or webhook. Each method raises CompileError. Without a type for `params` there are none."""

    def __init__(self, params: Type | None = None, subject: Type = DYN) -> None:
        self._inputs = {"object": subject, "oldObject": subject, "request": _REQUEST, "namespaceObject": _NAMESPACE}
        if params:
            self._inputs["params"] = params
        self._variables: dict[str, Type] = {}

    def variable(self, name: str, source: str) -> Program:
        """Later expressions may use it, even if it does not compile."""
        declared = DYN
        try:
            program = self._compile(source, _AUTHORIZERS)
            declared = _plain(program.result_type)
            return program
        finally:
            self._variables[name] = declared
            self._inputs["variables"] = object_of("kubernetes.variables", self._variables)

    def condition(self, source: str) -> Program:
        return self._compile(source, _AUTHORIZERS, BOOL)

    def message(self, source: str) -> Program:
        return self._compile(source, {}, STRING)

    def annotation(self, source: str) -> Program:
        return self._compile(source, _AUTHORIZERS, STRING, NULL)

    def _compile(self, source: str, further: Mapping[str, Type], *results: Type) -> Program:
        try:
            program = Environment({**self._inputs, **further}).compile(source)
        except CompileError as error:
            raise CompileError(f"compilation failed: {error}") from None
        if results and program.result_type not in results:
            wanted = results[0] if len(results) == 1 else f"one of [{' '.join(each.name for each in results)}]"
            raise CompileError(f"must evaluate to {wanted} but got {program.result_type}")
        return program


def _plain(inferred: Type) -> Type:
    """A variable keeps its type only as far as that is made of lists, maps and CEL's own scalars."""
    if inferred.name in ("list", "map"):
        return Type(inferred.name, tuple(map(_plain, inferred.parameters)))
    is_scalar = inferred.name.isidentifier() or inferred.name.startswith("google.protobuf.")
    is_special = inferred.fields is not None or inferred.name in (OPTIONAL, "type")
    return inferred if is_scalar and not is_special else DYN
