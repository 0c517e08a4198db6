"""The name under which a model sees a tool."""

import base64
import hashlib
import re

MAX_LENGTH = 64

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9-]*([._][A-Za-z0-9-]+)*")


def wire_name(tool: str) -> str:
    """`claims.lookup` as `claims__lookup`: a name that every provider accepts, and that no other tool has.

    A plain name reads back one way only and never holds `___`, which marks the names that end in a hash.
    Stored histories hold these names, so the mapping must never change.
    """
    name = tool.replace(".", "__")
    if len(name) <= MAX_LENGTH and _PLAIN.fullmatch(tool):
        return name
    digest = hashlib.sha256(tool.encode(errors="surrogatepass")).digest()
    suffix = "___" + base64.b32encode(digest)[:12].decode().lower()
    name = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]+", "_", name)
    room = MAX_LENGTH - len(suffix)
    if len(name) > room:  # The start names the toolset and the end names the action, so the middle goes.
        name = f"{name[:16]}-{name[17 - room :]}"
    return name + suffix
