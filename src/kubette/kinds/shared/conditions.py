"""The standard form of a status condition."""

import re

from kubette.api.checks import always, each, fields, max_length, must, named, non_negative, one_of, required, unique
from kubette.api.names import qualified_name

_REASON = "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?"

standard_conditions = (
    unique("type", even_empty=True),
    each(
        fields(
            type=always(named(qualified_name)),
            status=always(one_of("False", "True", "Unknown")),
            observedGeneration=non_negative,
            lastTransitionTime=required(),
            reason=required(
                must(lambda text: re.fullmatch(_REASON, text), f"a condition reason must match '{_REASON}'"),
                max_length(1024),
            ),
            message=max_length(32 * 1024),
        )
    ),
)
