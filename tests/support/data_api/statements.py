"""Binds a statement's parameters and encodes its result as the Data API does, with the same limits."""

import base64
import json
import math
import re

from psycopg import pq
from psycopg.postgres import types

MAX_SQL_CHARACTERS = 65_536
MAX_ROW_BYTES = 64 * 2**10
MAX_RESULT_BYTES = 2**20

_TOKEN_PATTERN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?\*/ | \s+ )
      | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | (?P<tag>\$(?:[^\W\d]\w*)?\$) .*? (?P=tag)
      | :: | :(?P<name>\w+) | (?P<positional>\$\d+) | [\w$]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_TYPES_BY_HINT = {"JSON": "jsonb", "UUID": "uuid", "DECIMAL": "numeric"} | {
    hint: hint.lower() for hint in ("TIMESTAMP", "DATE", "TIME")
}
_TYPES_BY_SCALAR_FIELD = {"longValue": "int8", "doubleValue": "float8", "booleanValue": "bool"}
_STRING_TYPES = "text varchar bpchar name numeric uuid json jsonb date time timestamp inet cidr vector enum"


class DataApiError(Exception):
    """A Data API error. `code` is the name of its botocore shape."""

    def __init__(self, code, message=None):
        self.code = code
        self.message = message


def encode_response(response):
    return json.dumps(response, ensure_ascii=False, separators=(",", ":")).encode()


def bind_parameters(sql, parameters):
    """Convert `sql` and its named Data API `parameters` to the arguments of libpq's PQexecParams."""
    if len(sql) > MAX_SQL_CHARACTERS:
        raise DataApiError(
            "ValidationException", f"sql must have length less than or equal to {MAX_SQL_CHARACTERS}"
        )
    parameters_by_name = {parameter["name"]: _parse_parameter(parameter) for parameter in parameters}
    parts = []
    bound_parameters = []
    is_terminated = False
    for token in _TOKEN_PATTERN.finditer(sql):
        if is_terminated and not token["comment"]:
            raise DataApiError("ValidationException", "Multistatements aren't supported.")
        is_terminated = is_terminated or token[0] == ";"
        if token["positional"]:
            raise DataApiError(
                "DatabaseErrorException", f"ERROR: there is no parameter {token[0]}; SQLState: 42P02"
            )
        if name := token["name"]:
            if name not in parameters_by_name:
                raise DataApiError("ValidationException", f"Cannot find parameter: {name}")
            bound_parameters.append(parameters_by_name[name])
        parts.append(f"${len(bound_parameters)}" if name else token[0])
    return (
        "".join(parts).encode(),
        [value for value, _ in bound_parameters],
        [types[type_name].oid for _, type_name in bound_parameters],
        # In text format libpq truncates a string at a NUL. The server must receive the NUL, and reject it.
        [
            pq.Format.BINARY if type_name in ("text", "bytea") else pq.Format.TEXT
            for _, type_name in bound_parameters
        ],
    )


def _parse_parameter(parameter):
    ((field, value),) = parameter["value"].items()
    if field == "arrayValue":
        raise DataApiError("ValidationException", "Array parameters are not supported.")
    if field == "blobValue":
        return base64.b64decode(value), "bytea"
    if field in _TYPES_BY_SCALAR_FIELD:
        return str(value).encode(), _TYPES_BY_SCALAR_FIELD[field]
    hint = parameter.get("typeHint")
    if (
        hint == "TIMESTAMP"
        and field == "stringValue"
        and not re.fullmatch(r"[\d-]{10} [\d:]{8}(\.\d+)?", value)
    ):
        raise DataApiError("DatabaseErrorException", "Parse Error for TimeStamp")
    return None if field == "isNull" else value.encode(), _TYPES_BY_HINT[hint] if hint else "text"


def run_statement(connection, arguments):
    result = check_result(connection.pgconn.exec_params(*arguments))
    if result.status != pq.ExecStatus.TUPLES_OK:
        return {"numberOfRecordsUpdated": result.command_tuples or 0, "generatedFields": []}
    # An autocommitted write has already committed, so the errors raised below do not undo it.
    readers = [_create_column_reader(connection, result.ftype(column)) for column in range(result.nfields)]
    records = []
    for index in range(result.ntuples):
        row = [result.get_value(index, column) for column in range(result.nfields)]
        if sum(len(value or b"") for value in row) > MAX_ROW_BYTES:
            raise DataApiError("UnsupportedResultException", "Packet for query is too large")
        records.append(
            [
                {"isNull": True} if value is None else read_value(value)
                for read_value, value in zip(readers, row, strict=True)
            ]
        )
    response = {"records": records, "numberOfRecordsUpdated": 0}
    # AWS does not document whether the 1 MB limit applies to the raw result or to the encoded response. Check
    # the encoded response, which is larger.
    if len(encode_response(response)) > MAX_RESULT_BYTES:
        raise DataApiError("UnsupportedResultException", "The result exceeds the size limit 1 MB.")
    return response


def check_result(result):
    if result.status != pq.ExecStatus.FATAL_ERROR:
        return result
    fields = pq.DiagnosticField
    primary, detail, sqlstate = (
        (result.error_field(field_code) or b"").decode()
        for field_code in (fields.MESSAGE_PRIMARY, fields.MESSAGE_DETAIL, fields.SQLSTATE)
    )
    if not sqlstate:
        raise DataApiError("DatabaseUnavailableException")
    detail = detail and f"\n  Detail: {detail}"
    raise DataApiError("DatabaseErrorException", f"ERROR: {primary}{detail}; SQLState: {sqlstate}")


def _create_column_reader(connection, oid):
    name, is_array = _resolve_column_type(connection, oid)
    if name not in _FIELDS_BY_TYPE or (is_array and name == "bytea"):
        raise DataApiError(
            "UnsupportedResultException", f"The result contains the unsupported data type {name}."
        )
    field, convert_value = _FIELDS_BY_TYPE[name]
    if not is_array:
        return lambda value: {field: convert_value(value.decode())}
    oid = types["text"].array_oid
    loader = connection.adapters.get_loader(oid, pq.Format.TEXT)(oid, connection)

    def read_array(value):
        elements = loader.load(value)
        if any(isinstance(element, list) for element in elements):
            raise DataApiError("UnsupportedResultException", "The result contains a multidimensional array.")
        return {
            "arrayValue": {
                f"{field}s": [None if element is None else convert_value(element) for element in elements]
            }
        }

    return read_array


def _resolve_column_type(connection, oid):
    if type_info := types.get(oid):
        return type_info.name, oid == type_info.array_oid
    return connection.execute(
        "SELECT CASE t.typtype WHEN 'e' THEN 'enum' ELSE t.typname END, t.typarray = %(oid)s"
        " FROM pg_type t WHERE %(oid)s IN (t.oid, t.typarray) ORDER BY 2 DESC",
        {"oid": oid},
    ).fetchone()


def _parse_finite_float(text):
    if not math.isfinite(number := float(text)):
        raise DataApiError("UnsupportedResultException", f"The result contains the unsupported value {text}.")
    return number


_FIELDS_BY_TYPE = {
    "bool": ("booleanValue", lambda text: text == "t"),
    "bytea": ("blobValue", lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode()),
    "timestamptz": ("stringValue", lambda text: text.removesuffix("+00")),
    **dict.fromkeys(("int2", "int4", "int8"), ("longValue", int)),
    **dict.fromkeys(("float4", "float8"), ("doubleValue", _parse_finite_float)),
    **dict.fromkeys(_STRING_TYPES.split(), ("stringValue", str)),
}
