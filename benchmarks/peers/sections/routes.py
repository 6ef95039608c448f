"""Times every HTTP route, embedding included, for a user of the base size and of ten times that size."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import cycle

from benchmarks.peers.api import ApiClient
from benchmarks.peers.databases import vacuum_database
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import Row
from benchmarks.peers.route_samples import SAMPLE_BUILDERS, USER_ID, SampleContext
from benchmarks.peers.systems.service import make_agent_principal
from benchmarks.peers.timing import compute_percentiles, measure_interleaved
from memory_promotion.domain.identity import Permission
from memory_promotion.wiring import ROUTES, Route


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    base_size = environment.sizes.base_memory_count
    routes = {_format_route_name(route): route for route in ROUTES}
    with ExitStack() as stack:
        contexts = {
            f"{size:,} memories": _create_sample_context(environment, size, stack)
            for size in (base_size, 10 * base_size)
        }
        vacuum_database(environment.runtime.logins.admin)
        for name in (name for name in SAMPLE_BUILDERS if name in routes):
            yield _measure_route(name, routes[name].method, contexts, environment.sizes.calls_per_route)
    for name in (name for name in routes if name not in SAMPLE_BUILDERS):
        yield Row(name, {}, note="NOT TIMED: it has no sample in route_samples.py")


def _measure_route(name: str, method: str, contexts: dict[str, SampleContext], call_count: int) -> Row:
    samples_by_size = {
        size: [SAMPLE_BUILDERS[name](context) for _ in range(call_count)]
        for size, context in contexts.items()
    }
    latencies = measure_interleaved(
        samples_by_size,
        range(call_count),
        lambda samples, index: samples[index].api.send_request(
            method, samples[index].path, samples[index].body
        ),
    )
    medians = compute_percentiles(latencies, 50)
    base_median, large_median = medians.values()
    return Row(f"{name}, p50 ms", medians, 1, note=f"{large_median / base_median:.1f} times")


def _format_route_name(route: Route) -> str:
    return f"{route.method} {route.path.replace('+}', '}') or '/'}"


def _create_sample_context(environment: BenchmarkEnvironment, size: int, stack: ExitStack) -> SampleContext:
    tenant = f"routes-{size}"
    environment.seed_user(environment.create_service_store(tenant), USER_ID, size)
    agent = make_agent_principal(tenant)
    reviewer_or_admin = agent.model_copy(update={"subject": "reviewer", "permissions": frozenset(Permission)})
    clients = (
        ApiClient(environment.runtime.api_url, environment.runtime.issuer.issue_token(principal))
        for principal in (agent, reviewer_or_admin)
    )
    return SampleContext(
        *(stack.enter_context(closing(api)) for api in clients), cycle(environment.questions)
    )
