"""A served desk with one scenario, and the steps of authoring as its people take them."""

from contextlib import contextmanager

from support.desk import ALLOW, ASK_FIRST
from support.served import Served

CARD = "agents/clerk.md"
ASKS = {
    "workflow": {"name": "batch", "input": "../packets"},
    "replies": {"work": [{"calls": [{"name": "office__send", "args": {"document": "bill"}}]}, {"text": "Asked."}]},
    "approvals": {"office.send": "approve"},
    "expect": ["status == 'completed'", "size(effects) == 1"],
}


class Team:
    def __init__(self, server):
        self.server, self._clients = server, {}

    def request(self, who, method, route, organization="local", **arguments):
        """`who` is a role, or `name:role`."""
        name, _, role = who.rpartition(":")
        if (who, organization) not in self._clients:
            self._clients[who, organization] = self.server.http(role, organization, name=name or None)
        given = {"params" if method == "GET" else "json": arguments}
        return self._clients[who, organization].request(method, f"/api/v1{route}", **given)

    def ok(self, *args, **arguments):
        response = self.request(*args, **arguments)
        assert response.is_success, response.text
        return response.json()

    def refused(self, status, *args, **arguments):
        response = self.request(*args, **arguments)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def file(self, path):
        response = self.request("viewer", "GET", "/file", path=path)
        return response.json() if response.is_success else {"published": None, "draft": None}

    def text(self, path):
        return (self.file(path)["published"] or {}).get("text")

    def draft(self, path, text, who="author"):
        """Save on top of whatever is there. None deletes."""
        file = self.file(path)
        seen = {"base": (file["published"] or {}).get("digest"), "version": (file["draft"] or {}).get("version")}
        content = {"delete": True} if text is None else {"text": text}
        return self.ok(who, "PUT", "/drafts", path=path, **content, **seen)["draft"]

    def propose(self, changes, who="author"):
        """Draft and submit, and give the review."""
        for path, text in changes.items():
            self.draft(path, text, who)
        self.ok(who, "POST", "/drafts/submit", paths=list(changes))
        return self.ok("publisher", "POST", "/drafts/review", paths=list(changes))

    def publish(self, changes, who="publisher", **more):
        seen = self.propose(changes)["seen"]
        return self.ok(who, "POST", "/drafts/publish", paths=list(changes), seen=seen, **more)


@contextmanager
def serve(desk, **options):
    desk.project.policy(ALLOW, ASK_FIRST)
    with Served(desk.project, **{"worker": False} | options) as server:
        server.key("admin")
        yield Team(server)
