"""Drafts, reviews and releases."""

from casework.api.operation import Operation
from casework.service.authoring import drafts, releases, reviews, syncing
from casework.service.rehearsal import recording

OPERATIONS: list[Operation] = [
    Operation("GET", "/files", drafts.list_files),
    Operation("GET", "/file", drafts.read_file),
    Operation("GET", "/project", syncing.download),
    Operation("GET", "/tools", reviews.list_tools),
    Operation("POST", "/validate", reviews.validate),
    Operation("POST", "/test", reviews.test),
    Operation("GET", "/drafts", drafts.list_drafts),
    Operation("PUT", "/drafts", drafts.save),
    Operation("POST", "/drafts/upload", syncing.upload),
    Operation("POST", "/drafts/scenario", recording.draft),
    Operation("POST", "/drafts/discard", drafts.discard),
    Operation("POST", "/drafts/submit", drafts.submit),
    Operation("POST", "/drafts/review", reviews.review),
    Operation("POST", "/drafts/return", drafts.send_back),
    Operation("POST", "/drafts/publish", reviews.publish),
    Operation("GET", "/publishing", reviews.rules),
    Operation("PUT", "/publishing", reviews.set_rules),
    Operation("GET", "/releases", releases.list_releases),
    Operation("GET", "/releases/{number}", releases.show),
    Operation("POST", "/releases/{number}/rollback", releases.roll_back),
]
