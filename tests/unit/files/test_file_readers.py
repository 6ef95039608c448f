"""The readers of `memprom ingest` and `memprom import`, without a service."""

import json
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memory_promotion.cli.files import json_reader, run_reader
from memory_promotion.cli.files.batch_upload import read_saved_records
from memory_promotion.cli.files.json_reader import JsonFile
from memory_promotion.cli.files.memory_reader import ImportRunIds, read_statement_records
from memory_promotion.cli.files.record_owners import OwnerResolver
from memory_promotion.cli.files.run_reader import read_run_requests
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.promotion.file_imports import is_content_run_id

MESSAGE = {"role": "user", "content": "I live in Rome."}
RUN = {"messages": [MESSAGE]}
FUZZ_SETTINGS = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def file_factory(tmp_path):
    def write_file(content):
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        (tmp_path / "input.json").write_bytes(content)
        return JsonFile(str(tmp_path / "input.json"), None)

    return write_file


def read_runs(file, **defaults):
    return [run for _, run in read_run_requests(file, OwnerResolver(defaults), set())]


def read_statements(file, **defaults):
    return list(read_statement_records(file, OwnerResolver(defaults), set()))


USER_ID_FORMATS = {
    "metadata": lambda user_id, record: record | {"metadata": {"user_id": user_id}},
    "capitalized": lambda user_id, record: record | {"Metadata": {"UserID": user_id}},
    "user object": lambda user_id, record: record | {"user": {"id": user_id, "plan": "free"}},
    "nested user object": lambda user_id, record: record | {"metadata": {"user": {"id": user_id}}},
    "langgraph": lambda user_id, record: record | {"config": {"configurable": {"user_id": user_id}}},
    "before list": lambda user_id, record: {"user_id": user_id, "conversations": [record]},
    "after list": lambda user_id, record: {"data": [record], "userId": user_id},
    "wrapper metadata": lambda user_id, record: {"metadata": {"user_id": user_id}, "items": [record]},
}


@pytest.mark.parametrize("add_user_id", USER_ID_FORMATS.values(), ids=USER_ID_FORMATS)
@pytest.mark.parametrize("defaults", [{"userId": "default"}, {"projectId": "support"}])
def test_user_id_in_file_overrides_defaults(file_factory, add_user_id, defaults):
    def create_records(record):
        return file_factory("\n".join(json.dumps(add_user_id(user_id, record)) for user_id in ("ada", 7)))

    assert [run.user_id for run in read_runs(create_records(RUN), **defaults)] == ["ada", "7"]
    statements = read_statements(create_records({"memory": "Lives in Rome"}), **defaults)
    assert [statement.ids.user_id for statement in statements] == ["ada", "7"]


@pytest.mark.parametrize(
    ("create_record", "field"),
    [
        (lambda name: RUN | {"customer_id": name}, "customer_id"),
        (lambda name: RUN | {"username": name}, "username"),
        *(
            (lambda name, field=field: RUN | {field: name}, field)
            for field in ("sender_id", "author", "createdBy", "contact_id", "distinct_id", "StudentID")
        ),
        (lambda name: RUN | {"metadata": json.dumps({"employee_id": name})}, "metadata.employee_id"),
        (
            lambda name: RUN | {"participants": [{"user_id": name}, {"user_id": "bot"}]},
            r"participants\[\].user_id",
        ),
        (lambda name: {"messages": [MESSAGE | {"role": "USER", "user_id": name}]}, r"messages\[\].user_id"),
        (lambda name: RUN | {"metadata": {"end_user_id": name}}, "metadata.end_user_id"),
        (lambda name: RUN | {"customer": {"id": name}}, "customer.id"),
        (lambda name: RUN | {"ticket": {"user_id": name}}, "ticket.user_id"),
        (lambda name: {"account_id": name, "runs": [RUN]}, "account_id"),
        (lambda name: {"messages": [MESSAGE | {"user_id": name}]}, r"messages\[\].user_id"),
        (lambda name: MESSAGE | {"metadata": {"user_id": name}}, r"messages\[\].metadata.user_id"),
    ],
)
def test_unmapped_person_field_is_rejected_only_if_it_varies(file_factory, create_record, field):
    def create_records(*names):
        return file_factory("\n".join(json.dumps(create_record(name)) for name in names))

    assert read_runs(create_records("ada", "ada"), projectId="support")
    with pytest.raises(InvalidInput, match=f"{field}: differs between records"):
        read_runs(create_records("ada", "ben"), projectId="support")


@pytest.mark.parametrize(
    "create_fields",
    [
        lambda name: {"attributes": {"user.id": name}},
        lambda name: {"attributes": [{"key": "user.id", "value": {"stringValue": name}}]},
        lambda name: {"metadata": json.dumps({"user_id": name})},
        lambda name: {"metadata.user_id": name},
    ],
)
def test_encoded_user_id_is_read(file_factory, create_fields):
    file = file_factory([RUN | create_fields(name) for name in ("ada", "ben")])

    assert [run.user_id for run in read_runs(file, userId="ada")] == ["ada", "ben"]


def test_non_person_fields_can_vary_between_records(file_factory):
    records = [RUN | {"metadata": {"client": name, "user_agent": name}, "ticket_id": name} for name in "ab"]

    assert len(read_runs(file_factory(records), userId="ada")) == 2


def test_single_speaker_records_require_same_speaker(file_factory):
    def create_chats(*chats):
        return file_factory([{"messages": [MESSAGE | {"sender": name} for name in names]} for names in chats])

    assert read_runs(create_chats(["ada"], ["Ada Byron"], ["ada", "ben"]), userId="ada")
    with pytest.raises(InvalidInput, match="differs between records"):
        read_runs(create_chats(["ada"], ["ben"]), userId="ada")


def test_explicit_user_id_overrides_nested_ids(file_factory):
    records = [RUN | {"userId": "ada", "metadata": {"user_id": name}, "email": name} for name in "ab"]

    assert [run.user_id for run in read_runs(file_factory(records))] == ["ada", "ada"]


def test_conflicting_nested_ids_are_rejected(file_factory):
    record = RUN | {"metadata": {"user_id": "ada"}, "context": {"user_id": "ben"}}

    with pytest.raises(
        InvalidInput, match=r"context\.user_id: sets a different userId from metadata\.user_id"
    ):
        read_runs(file_factory(record))


@pytest.mark.parametrize(
    ("owners", "is_conflict"),
    [
        ([{"userId": "ada"}, {"userId": "ben"}], True),
        ([{"projectId": "a"}, {"projectId": "b"}], True),
        ([{"userId": "ada"}, {"userId": "ada", "projectId": "a"}, {"userId": "ada", "projectId": "b"}], True),
        ([{"userId": "ada", "projectId": "a"}, {"userId": "ada"}], False),
    ],
)
@pytest.mark.parametrize(
    ("read_records", "record"), [(read_runs, RUN), (read_statements, {"text": "Likes tea"})]
)
def test_run_id_has_one_owner(file_factory, read_records, record, owners, is_conflict):
    file = file_factory([record | owner | {"runId": "chat"} for owner in owners])

    if is_conflict:
        with pytest.raises(InvalidInput, match=f"item {len(owners)}: runId: is already used by"):
            read_records(file)
    else:
        assert len(read_records(file)) == len(owners)


@pytest.mark.parametrize("depth", [98, 150, 5_000])
def test_reader_applies_service_depth_limit(file_factory, depth):
    content = json.dumps([MESSAGE | {"extra": 0}]).replace("0", "[" * depth + "]" * depth)

    with pytest.raises(InvalidInput, match="nested"):
        read_runs(file_factory(content), userId="ada")


@pytest.mark.parametrize("template", ["[%s]", "[[%s]]", '{"messages": [%s]}', '{"data": [%s]}'])
def test_oversized_run_is_rejected_in_bounded_memory(file_factory, template):
    content = template % ", ".join([json.dumps(MESSAGE)] * 6_000)
    file = file_factory(content)
    with (
        patch.object(run_reader, "MAX_BODY_BYTES", 2_500),
        patch.multiple(
            json_reader,
            MAX_RECORD_CHARACTERS=10_000,
            _MAX_BUFFERED_OBJECT_CHARACTERS=2_000,
            _CHUNK_SIZE=1_000,
        ),
    ):
        tracemalloc.start()
        try:
            with pytest.raises(InvalidInput, match="over the limit"):
                read_runs(file, userId="ada")
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    # Decoding all the messages would take about eight times the size of `content`.
    assert peak_bytes < 2 * len(content)


def test_syntax_error_column_counts_from_start_of_long_line(file_factory):
    prefix = "[" + '"Likes tea", ' * 6_000

    with pytest.raises(InvalidInput, match=f"line 1: is not JSON: .* at column {len(prefix) + 1}$"):
        list(file_factory(prefix + "x]").read_entries(lambda _: True))


def test_generated_run_ids_are_recognized(file_factory):
    (run,) = read_runs(file_factory(RUN), userId="ada")
    (statement,) = read_statements(file_factory(["Likes tea"]), userId="ada")
    import_runs = ImportRunIds()
    import_runs.add_statement(statement)

    assert is_content_run_id(run.run_id) and is_content_run_id(import_runs.get_run_id(statement))
    assert not is_content_run_id("import-7")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2099-01-31", "2099-02-01T00:00:00+00:00"),
        (20990131, "2099-02-01T00:00:00+00:00"),
        ("2099-01-31 12:00:00", "2099-01-31T12:00:00+00:00"),
        ("2099-01-31T12:00:00-08:00", "2099-01-31T20:00:00+00:00"),
        ("9999-12-31", "8999-01-01T00:00:00+00:00"),
    ],
)
def test_expiration_date_is_inclusive_and_in_utc(file_factory, value, expected):
    (statement,) = read_statements(
        file_factory({"memory": "Likes tea", "expiration_date": value}), userId="a"
    )

    assert statement.observation.metadata == {"importedExpiresAt": expected}


FIELD_NAMES = st.sampled_from(
    [
        *("messages", "role", "content", "type", "text", "memory", "user", "user_id", "id", "project"),
        *("runId", "metadata", "scope", "class", "data", "results", "confidence", "created_at", "next"),
        *("occurredAt", "expiration_date", "categories", "evidence", "pinned", "version", "records"),
    ]
)
SCALARS = (
    st.sampled_from([None, True, "user", "User", "memprom-export", "memprom-memory", "memprom-end", "\ud800"])
    | st.sampled_from(["2025-03-01T09:00:00Z", "0001-01-01T00:00:00+15:00", "9999-12-31", 10**30, 1e308])
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=6)
)
JSON_VALUES = st.recursive(
    SCALARS, lambda values: st.lists(values, max_size=3) | st.dictionaries(FIELD_NAMES, values), max_leaves=6
)
RECORDS = st.builds(
    dict.__or__,
    st.sampled_from([{}, RUN, MESSAGE, {"memory": "Likes tea"}]),
    st.dictionaries(FIELD_NAMES, JSON_VALUES, max_size=3),
)


def assert_result_or_invalid_input(file):
    for read_records in (read_runs, read_statements, lambda file, **_: list(read_saved_records(file))):
        try:
            read_records(file, userId="ada")
        except InvalidInput as error:
            assert f"{file.name}, line " in error.field


@FUZZ_SETTINGS
@given(record=RECORDS)
def test_any_record_is_read_or_raises_error_with_line_number(file_factory, record):
    assert_result_or_invalid_input(file_factory(record))


@FUZZ_SETTINGS
@given(
    encoding=st.sampled_from(["utf-8", "utf-16", "utf-32-be"]),
    start=st.integers(0, 250),
    length=st.integers(0, 250),
    replacement=st.binary(max_size=3) | st.sampled_from([bytes([byte]) for byte in b'"{}[],:\\\n']),
)
def test_corrupted_file_is_read_or_raises_error_with_line_number(
    file_factory, encoding, start, length, replacement
):
    content = json.dumps({"data": [RUN | {"memory": "Likes tea"}], "user": "ada"}, indent=1).encode(encoding)

    assert_result_or_invalid_input(file_factory(content[:start] + replacement + content[start + length :]))


@FUZZ_SETTINGS
@given(
    items=st.lists(JSON_VALUES, max_size=4), chunk_size=st.integers(1, 40), indent=st.sampled_from([None, 1])
)
def test_chunk_boundaries_do_not_change_values(file_factory, items, chunk_size, indent):
    record = {"text": "", "data": items}
    documents = [items, {"results": items, "count": 1.5e10}, record]
    file = file_factory("\n".join(json.dumps(document, indent=indent) for document in documents))

    with patch.multiple(json_reader, _CHUNK_SIZE=chunk_size, _MAX_BUFFERED_OBJECT_CHARACTERS=chunk_size):
        values = [entry.value for entry in file.read_entries(lambda fields: "text" in fields)]

    assert values == [*items, *items, record]
