"""Probes and lifecycle hooks."""

import re

from kubette.api.checks import Rule, fields, must, non_negative, one_of, port_number_or_name, required
from kubette.api.fields import Field
from kubette.api.objects import Object, dig

_LINUX_SIGNALS = (
    "ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT SEGV STKFLT STOP SYS TERM TRAP "
    "TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ RTMIN RTMAX"
)
_SIGNALS = {
    "linux": [f"SIG{name}" for name in _LINUX_SIGNALS.split()]
    + [f"SIGRTMIN+{offset}" for offset in range(1, 16)]
    + [f"SIGRTMAX-{offset}" for offset in range(1, 15)],
    "windows": ["SIGKILL", "SIGTERM"],
}


def _headers(headers: Field) -> None:
    for header in headers.value:
        if not re.fullmatch("[-A-Za-z0-9]+", header["name"]):
            headers.holding(header["name"]).invalid(
                "a valid HTTP header must consist of alphanumeric characters or '-'"
            )


_ACTIONS: dict[str, Rule] = {
    "exec": fields(command=required()),
    "httpGet": fields(port=port_number_or_name, scheme=one_of("HTTP", "HTTPS"), httpHeaders=_headers),
    "tcpSocket": fields(port=port_number_or_name),
    "grpc": fields(port=port_number_or_name),
    "sleep": fields(),
}


def _one_action(handler: Field) -> None:
    present = [name for name in _ACTIONS if name in handler.value]
    if not present:
        handler.missing("must specify a handler type")
        return
    _ACTIONS[present[0]](handler[present[0]])
    for name in present[1:]:
        handler[name].forbidden("may not specify more than 1 handler type")


_PROBE = fields(
    _one_action,
    terminationGracePeriodSeconds=must(lambda seconds: seconds > 0, "must be greater than 0"),
    **dict.fromkeys(
        ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"), non_negative
    ),
)
_RESTARTING_PROBE = fields(_PROBE, successThreshold=must(lambda count: count == 1, "must be 1"))
_PROBES = fields(
    livenessProbe=_RESTARTING_PROBE,
    startupProbe=_RESTARTING_PROBE,
    readinessProbe=fields(
        _PROBE, terminationGracePeriodSeconds=lambda grace: grace.invalid("must not be set for readinessProbes")
    ),
)


def check_handlers(container: Field, spec: Object) -> None:
    _PROBES(container)
    if not (lifecycle := container["lifecycle"]):
        return
    grace = spec["terminationGracePeriodSeconds"]
    for hook in (lifecycle["postStart"], lifecycle["preStop"]):
        if hook.is_set:
            _one_action(hook)
            if hook.value.keys() == {"sleep"} and not 0 <= (seconds := hook["sleep"]["seconds"].value) <= grace:
                hook["sleep"].holding(seconds).invalid(
                    f"must be non-negative and less than terminationGracePeriodSeconds ({grace})"
                )
    if (signal := lifecycle["stopSignal"]).is_set:
        if "os" not in spec:
            signal.forbidden("may not be set for containers with empty `spec.os.name`")
        elif signals := _SIGNALS.get(dig(spec, "os", "name")):
            one_of(*signals)(signal)
