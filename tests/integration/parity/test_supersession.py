"""Tests that `is_outdated_at` and `asOf` agree with `domain/promotion/supersession.py`."""

import pytest

from memory_promotion.domain.memories.case_variants import has_same_case
from tests.support.api.tenant import make_fact
from tests.support.gate_harness import approve_memory, archive_memory, get_month_start
from tests.support.supersession_cases import SUPERSESSION_CASES

AS_OF = get_month_start(9)


@pytest.mark.parametrize("case", SUPERSESSION_CASES.values(), ids=SUPERSESSION_CASES)
def test_as_of_search_returns_what_search_returned_at_that_time(harness, case):
    def search_ids(**fields):
        return harness.search_memory_ids(
            "region", user_id="ada", project_id="shop", include_observations=True, **fields
        )

    memories = case.add_memories(harness.add_memory)
    expected_ids = search_ids()
    # `is_outdated_at` compares two memories only if one is Superseded, so supersede the first after AS_OF.
    first = memories["first"]
    harness.add_memory(
        "Closed", scope=first.scope, supersedes=first.memory_id, month=12, actions=[approve_memory]
    )

    assert search_ids(as_of=AS_OF) == expected_ids
    outdated_names = [
        name
        for name, memory in memories.items()
        if harness.query_value("SELECT memory.is_outdated_at(%s, %s)", memory.memory_id, AS_OF)
    ]
    # `is_outdated_at` detects only slot conflicts. Search excludes a `supersedes` target by its `valid_to`.
    is_slot_conflict = case.expected_superseded and not case.is_explicit
    assert outdated_names == ([case.expected_superseded] if is_slot_conflict else [])


def add_region(harness, subject, name, month, **fields):
    return harness.add_memory(
        f"Region is {name}", subject=subject, predicate="region", cardinality="one", month=month, **fields
    )


@pytest.mark.parametrize("actions", [[], [approve_memory, archive_memory]], ids=["superseded", "archived"])
def test_as_of_search_relates_subject_spellings_whatever_the_successor_state(harness, actions):
    add_region(harness, "app", "west", 1)
    add_region(harness, "app", "north", 6, actions=actions)
    add_region(harness, "app", "south", 9)
    late_arrival = add_region(harness, "App", "east", 3)

    memory_ids = harness.search_memory_ids("region", user_id="ada", as_of=get_month_start(4))

    assert memory_ids == {late_arrival.memory_id}


@pytest.mark.one_adapter
def test_as_of_search_relates_subject_spellings_after_erasure_of_a_successor(tenant):
    ada = tenant.make_user("ada")

    def post_region(subject, name, month):
        slot_fields = {"subject": subject, "predicate": "region", "cardinality": "one"}
        occurred_at = get_month_start(month).isoformat()
        return ada.post_observation(make_fact(f"Region is {name}", occurredAt=occurred_at, **slot_fields))

    post_region("app", "west", 1)
    successor = post_region("app", "north", 6)
    post_region("app", "south", 9)
    post_region("App", "east", 3)

    tenant.erase_data(memoryIds=[successor["memoryId"]])

    assert ada.search_texts("region", asOf=get_month_start(4).isoformat()) == ["Region is east"]


def test_is_outdated_at_needs_no_scan_per_value_of_a_case_variant(harness, connection):
    scan_count_query = (
        "SELECT seq_scan + idx_scan FROM pg_stat_xact_user_tables"
        " WHERE schemaname = 'memory' AND relname = 'memories'"
    )
    memory = add_region(harness, "/srv/Data", "west", 1)
    later_months = range(2, 13)
    for month in later_months:
        add_region(harness, "/srv/data", f"zone {month}", month)

    with connection.transaction():
        initial_scan_count = harness.query_value(scan_count_query)
        is_outdated = harness.query_value(
            "SELECT memory.is_outdated_at(%s, %s)", memory.memory_id, get_month_start(12)
        )
        scan_count = harness.query_value(scan_count_query) - initial_scan_count

    assert not is_outdated
    assert 0 < scan_count < len(later_months)


def has_same_case_in_sql(connection, first, second):
    statement = "SELECT memory.get_case_signature(%s) = memory.get_case_signature(%s)"
    return connection.execute(statement, [first, second]).fetchone()[0]


@pytest.mark.parametrize(
    ("subject", "is_same_as_lowercase"),
    [
        ("App", True),
        ("BILLING API", True),
        ("Zoë O'Neill", True),
        ("iPhone", True),
        ("CI/CD", True),
        ("St. Louis", True),
        ("Example.com.", True),
        ("Ada_Byron@example.com", True),
        ("HTTPS://Example.io/docs", True),
        ("Directory /srv/data", True),
        ("Bucket_10mb", True),
        ("/srv/Data", False),
        ("backup (~/Données)", False),
        ("src/Main/app", False),
        ("C:\\Temp", False),
        ("https://example.io/Docs", False),
        ("README.md.", False),
        ("ls -R", False),
        ("$Path", False),
        ("MAX_SIZE", False),
        ("parseHeader", False),
        ("a1X9", False),
    ],
)
def test_subject_case_matters_in_both_languages(connection, subject, is_same_as_lowercase):
    assert has_same_case(subject, subject.lower()) is is_same_as_lowercase
    assert has_same_case_in_sql(connection, subject, subject.lower()) is is_same_as_lowercase


@pytest.mark.parametrize("subject", ["the Orders table", "`Orders`", "10 MB plan"])
def test_only_python_distinguishes_case_by_context_quotes_or_unit(connection, subject):
    assert not has_same_case(subject, subject.lower())
    assert has_same_case_in_sql(connection, subject, subject.lower())
