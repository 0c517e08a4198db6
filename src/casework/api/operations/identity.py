"""People, groups, keys and secrets."""

from casework.api.operation import Operation
from casework.service.identity import groups, members, secrets

OPERATIONS: list[Operation] = [
    Operation("GET", "/whoami", members.whoami),
    Operation("GET", "/users", members.list_users),
    Operation("POST", "/users", members.add_user),
    Operation("PUT", "/users/{name}", members.change_user),
    Operation("POST", "/users/{name}/invitation", members.invite),
    Operation("GET", "/groups", groups.list_groups),
    Operation("GET", "/api-keys", members.list_keys),
    Operation("POST", "/api-keys", members.create_key),
    Operation("DELETE", "/api-keys/{key}", members.revoke_key),
    Operation("GET", "/secrets", secrets.list_secrets),
    Operation("PUT", "/secrets/{name}", secrets.set_secret),
    Operation("DELETE", "/secrets/{name}", secrets.remove_secret),
]
