"""The Common Expression Language, as Kubernetes 1.34 configures it. Import it on first use.

    self_type = type_of_schema(schema, is_root=True)         # None if the schema gives no type
    program = Environment({"self": self_type, "oldSelf": self_type}).compile(rule)    # CompileError
    program.result_type == BOOL, program.references("oldSelf")
    program.estimated_cost * cardinality(schemas_above, self_type) <= ESTIMATED_COST_LIMIT
    program.evaluate({"self": new, "oldSelf": old}, budget)  # EvaluationError, CostExceeded

Bindings are plain JSON, seen through their variables' types and never copied or changed. Besides:

- for `optional_of(T)`, bind None or the value;
- for `object_of(name, fields)`, a dict, or a `LazyObject` of functions (a policy's `variables`);
- for QUANTITY, a `kubette.api.quantity.Quantity`; for SEMVER, `parse_semver(text)`;
- for a map that has every key, a dict subclass with `__missing__`;
- for AUTHORIZER, `Authorizer(decide, user)`; for a variable named `authorizer.requestResource`, of type
  RESOURCE_CHECK, that authorizer's `resource_check(...)`.

A result is a bool, int, float, str, bytes or None, a Sequence or Mapping, or a value that only another
expression can use. One evaluation may cost 1,000,000 units; a `Budget` is shared by several. Evaluation does
no I/O and keeps no state, so it may run in a thread. Source is limited to 100,000 characters and 100 levels.
"""

from kubette.cel.budget import EXPRESSION_COST_LIMIT, Budget
from kubette.cel.environment import Environment, Program
from kubette.cel.errors import CelError, CompileError, CostExceeded, EvaluationError
from kubette.cel.estimates import ESTIMATED_COST_LIMIT
from kubette.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK, Authorizer, Decision
from kubette.cel.library.semver import SEMVER, parse_semver
from kubette.cel.schemas import cardinality, type_of_schema
from kubette.cel.types import BOOL, DOUBLE, DYN, INT, NULL, STRING, Type, list_of, map_of, object_of, optional_of
from kubette.cel.values import QUANTITY, LazyObject

__all__ = [
    "AUTHORIZER",
    "BOOL",
    "DOUBLE",
    "DYN",
    "ESTIMATED_COST_LIMIT",
    "EXPRESSION_COST_LIMIT",
    "INT",
    "NULL",
    "QUANTITY",
    "RESOURCE_CHECK",
    "SEMVER",
    "STRING",
    "Authorizer",
    "Budget",
    "CelError",
    "CompileError",
    "CostExceeded",
    "Decision",
    "Environment",
    "EvaluationError",
    "LazyObject",
    "Program",
    "Type",
    "cardinality",
    "list_of",
    "map_of",
    "object_of",
    "optional_of",
    "parse_semver",
    "type_of_schema",
]
