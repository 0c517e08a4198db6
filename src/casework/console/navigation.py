"""The places that the sidebar offers."""

from dataclasses import dataclass

from casework.service.access import Right

ROOT = "/console"
HOME = f"{ROOT}/inbox"


@dataclass(frozen=True)
class Place:
    path: str
    """Every page under it belongs to it."""
    label: str
    icon: str
    right: Right
    """Only hides the link. The service refuses whoever follows it anyway."""
    keys: str = ""


SECTIONS: dict[str, tuple[Place, ...]] = {
    "Work": (
        Place(HOME, "Inbox", "inbox", "view", "g i"),
        Place(f"{ROOT}/runs", "Runs", "layers", "view", "g r"),
        Place(f"{ROOT}/chat", "Chat", "message-square", "work", "g c"),
    ),
    "Build": (
        Place(f"{ROOT}/definitions", "Definitions", "bot", "view", "g d"),
        Place(f"{ROOT}/reviews", "Reviews", "git-pull-request-arrow", "view"),
        Place(f"{ROOT}/bundles", "Bundles", "package", "view"),
    ),
    "Govern": (
        Place(f"{ROOT}/policy", "Policy", "shield", "view", "g p"),
        Place(f"{ROOT}/spend", "Spend", "chart-column", "view"),
        Place(f"{ROOT}/audit", "Audit trail", "scroll-text", "admin"),
        Place(f"{ROOT}/people", "People", "users", "admin"),
        Place(f"{ROOT}/secrets", "Secrets", "key-round", "admin"),
    ),
}
