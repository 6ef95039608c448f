"""Client scenario for settings, consent, feedback, skills, exports and erasures."""


def run_client_scenario(create_client, tenant):
    admin = create_client(tenant.make_caller("admin"))
    agent = create_client(tenant.service)

    updated_settings = admin.put_settings(
        skill_proposal_threshold=1, review_days=7, projects={"my_app": {"review_days": 3}}
    )
    assert (updated_settings.review_days, updated_settings.get_project_settings("my_app").review_days) == (
        7,
        3,
    )
    assert admin.put_settings(review_days=None, projects={"my_app": None}) == admin.settings()
    assert admin.settings().get_project_settings("my_app").review_days == 14
    assert admin.put_consent("shared-memory", True).granted == admin.consent().granted == ["shared-memory"]

    procedure = agent.remember("Tag the release first", memory_class="Procedural", user_id="ada")
    [effect] = agent.feedback("later", [procedure.memory_id], "success", user_id="ada")
    assert effect.outcome == "reinforced"
    assert [skill.memory_id for skill in admin.skills()] == [procedure.memory_id]

    assert "memories" in [mention.store for mention in admin.mentions("the release")]
    export = admin.export("ada")
    assert export.counts == admin.erase(user_id="ada", dry_run=True).counts
    assert "Tag the release first" in export.model_dump_json()
    receipt = admin.erasure(admin.erase(user_id="ada").erasure_id, wait=60)
    assert (receipt.status, receipt.counts.memories) == ("completed", 1)
    assert list(admin.erasures()) == [receipt]
