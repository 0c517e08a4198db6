"""The few pages that signing in needs. Each is whole by itself: no script, and nothing from another address."""

from html import escape

from starlette.responses import HTMLResponse

from casework.api import wire
from casework.errors import CaseworkError
from casework.service.identity.signin import MAX_PASSWORD, MIN_PASSWORD
from casework.values import JsonObject

PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 30rem; margin: 12vh auto; padding: 0 1rem }
label, input { display: block; width: 100%; box-sizing: border-box }
input, button { font: inherit; padding: .5rem .75rem; margin: .25rem 0 1rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; padding: .75rem; background: #8882 }
[role=alert] { border-left: 4px solid #d33; padding-left: .75rem }
"""


def invitation(token: str, user: str | None, *, name: str = "", problem: str = "") -> HTMLResponse:
    """`user` is None for the first admin, who chooses a name."""
    fixed = " readonly" if user else " required autofocus"
    password = f'type="password" autocomplete="new-password" minlength="{MIN_PASSWORD}" maxlength="{MAX_PASSWORD}"'
    form = f"""{_alert(problem) if problem else ""}
<form method="post" action="invitation">
<input type="hidden" name="token" value="{escape(token)}">
<label>Name <input name="name" autocomplete="username" value="{escape(user or name)}"{fixed}></label>
<label>Password, of {MIN_PASSWORD} characters or more <input name="password" {password} required></label>
<label>The password again <input name="again" {password} required></label>
<button>{"Set the password" if user else "Create the admin"}</button>
</form>"""
    return _page("Choose a password" if user else "Create the first admin", form, 400 if problem else 200)


def signed_in(session: JsonObject) -> HTMLResponse:
    body = f"""<p>This token acts as you for 12 hours, and is shown only now. Give it to the command line:</p>
<pre>export CASEWORK_API_KEY={escape(session["token"])}</pre>
<p><code>casework api-keys create</code> then makes a key that lasts.</p>"""
    return _page(f"Signed in as {session['name']}", body)


def refused(error: CaseworkError) -> HTMLResponse:
    return _page("Not signed in", _alert(str(error)), wire.status_of(error))


def _alert(text: str) -> str:
    return f'<p role="alert">{escape(text)}</p>'


def _page(title: str, body: str, status: int = 200) -> HTMLResponse:
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)} · Casework</title><style>{_STYLE}</style>
<main><h1>{escape(title)}</h1>{body}</main></html>"""
    return HTMLResponse(page.encode(errors="replace"), status, {**PRIVATE, "Content-Security-Policy": _POLICY})
