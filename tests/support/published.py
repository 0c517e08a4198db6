"""Changes a served organization's files at once, for tests that are not about drafts and reviews."""

from casework.service.authoring import publishing


async def publish(deployment, acting, changes, *, reason):
    before = await publishing.published(deployment, acting.organization)
    await publishing.commit(
        deployment, acting, await publishing.prepare(deployment, acting, before, changes), reason=reason
    )
