"""Validates metadata filters, and converts them to SQL/JSON path predicates."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from memory_promotion.domain.fields import Metadata

_COMPARISONS = {"$eq": "==", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
FILTER_OPERATORS = (*_COMPARISONS, "$ne", "$in")


def build_jsonpath_predicate(conditions: dict[str, Any]) -> str | None:
    """Return the predicate for `conditions`, or None if there are none.

    Keys and values are inserted as JSON literals, which have the same syntax in a SQL/JSON path.
    """
    predicates = [
        _build_predicate(key, operator, value)
        for key, condition in conditions.items()
        for operator, value in (condition if isinstance(condition, dict) else {"$eq": condition}).items()
    ]
    return " && ".join(predicates) or None


def _build_predicate(key: str, operator: str, value: Any) -> str:
    if key.startswith("$") or operator not in FILTER_OPERATORS:
        raise _build_filter_error(
            f"takes, for each metadata key, a value or the operators {', '.join(FILTER_OPERATORS)}"
        )
    if operator == "$ne":
        return f"!({_build_predicate(key, '$eq', value)})"
    if (operator == "$in") != isinstance(value, list) or value == []:
        raise _build_filter_error(
            "takes a list of one or more values for $in, and a single value for the rest"
        )
    operands = value if operator == "$in" else [value]
    if any(isinstance(operand, dict | list) for operand in operands):
        raise _build_filter_error("compares only strings, numbers, booleans and null")
    # A stored value of another type does not match and raises no error. A list matches if any item does.
    disjunction = " || ".join(
        f"@ {_COMPARISONS.get(operator, '==')} {json.dumps(operand)}" for operand in operands
    )
    return f"exists($.{json.dumps(key)} ? ({disjunction}))"


def _build_filter_error(message: str) -> PydanticCustomError:
    return PydanticCustomError("filter", "{message}", {"message": message})


def _validate_filter(conditions: dict[str, Any]) -> dict[str, Any]:
    if {} in conditions.values():
        raise _build_filter_error("has a key with no condition")
    build_jsonpath_predicate(conditions)
    return conditions


MetadataFilter = Annotated[Metadata, AfterValidator(_validate_filter)]
