"""Seeds a preference and a policy."""

from tests.support.api.directives import put_directive
from tests.support.api.tenant import assert_success


def seed_data(tenant, user, run_id):
    assert_success(put_directive(tenant.make_user(user), "/preferences/tone", "Be brief."))
    assert_success(
        put_directive(tenant.make_caller("admin"), "/policies/refunds", "Refund at most 50.", userId=user)
    )
