"""Routes for backing up and restoring memories."""

from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.transfer import BackupPage, BackupRequest, RestoreReply, RestoreRequest
from memory_promotion.services.transfer import export
from memory_promotion.services.transfer import restore as transfer_restore


def back_up(body: BackupRequest) -> BackupPage:
    """Export the tenant's or one user's memories, with their history, and then their excerpts."""
    return export.export_backup_page(*current_request.get(), body)


def restore(body: RestoreRequest) -> RestoreReply:
    """Restore memories, directives and excerpts, except erased ones. Also requires the review scope."""
    return transfer_restore.restore_backup(*current_request.get(), body)
