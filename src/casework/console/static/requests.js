// What every htmx request does: it carries the CSRF token, and a refusal shows in place, so nothing typed is lost.
"use strict";

const casework = {
  /** For a page's own `fetch`. */
  headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]")?.content ?? "", "HX-Request": "true" },

  /** Says something briefly. A failure stays until it is clicked, or the next request succeeds. */
  notify(text, failed = false) {
    const notices = document.getElementById("notices");
    if ([...notices.children].some((each) => each.textContent === text)) return;
    const notice = Object.assign(document.createElement("p"), { textContent: text, className: failed ? "bad" : "" });
    notice.addEventListener("click", () => notice.remove());
    notices.append(notice);
    if (!failed) setTimeout(() => notice.remove(), 8000);
  },
};

(() => {
  const changes = (ctx) => ctx.request.method !== "GET";
  const formOf = (ctx) => (changes(ctx) ? ctx.request.form : null);

  function refuse(ctx, text) {
    const form = formOf(ctx);
    if (!form?.checkVisibility()) return casework.notify(text, true);
    const note = Object.assign(document.createElement("p"), { textContent: text, className: "note bad refusal" });
    note.role = "alert";
    form.prepend(note);
    note.scrollIntoView({ block: "nearest" });
  }

  // The server reads files as they arrive, and takes the other fields together as one part.
  // A browser sends a name's " as %22 but leaves its % alone, so that is escaped here.
  function withFiles(given) {
    const body = new FormData(), fields = new URLSearchParams();
    for (const [name, value] of given) {
      if (!(value instanceof File)) fields.append(name, value);
      else if (value.name) body.append(name, value, (value.webkitRelativePath || value.name).replaceAll("%", "%25"));
    }
    body.append("arguments", fields.toString());
    return body;
  }

  document.addEventListener("htmx:config:request", (event) => {
    const { ctx } = event.detail;
    if (document.hidden && ctx.sourceEvent?.type === "every") return event.preventDefault();
    if (!changes(ctx)) return;
    // A second click is no second request.
    if (ctx.sourceElement.matches(".htmx-request:not([hx-sync])")) return event.preventDefault();
    Object.assign(ctx.request.headers, casework.headers);
    ctx.request.timeout = 0; // an upload, or a run of scenarios, takes as long as it takes
    formOf(ctx)?.querySelector(":scope > .refusal")?.remove();
    if (formOf(ctx)?.enctype === "multipart/form-data") ctx.request.body = withFiles(ctx.request.body);
  });

  document.addEventListener("htmx:after:request", (event) => {
    const { ctx } = event.detail, { status, headers } = ctx.response;
    if (status >= 400 && !headers.get("content-type")?.startsWith("text/html")) {
      event.preventDefault();
      const isOurs = headers.get("content-type")?.startsWith("application/json");
      return refuse(ctx, isOurs ? JSON.parse(ctx.text).error : `The server answered with the error ${status}.`);
    }
    document.querySelectorAll("#notices > .bad").forEach((each) => (changes(ctx) || each.textContent === OFFLINE) && each.remove());
    const notice = decodeURIComponent(headers.get("x-notice") ?? "");
    if (notice && (ctx.hx.redirect || ctx.hx.refresh)) sessionStorage.setItem("notice", notice);
    else if (notice) casework.notify(notice);
  });

  const OFFLINE = "The server cannot be reached, so this page may be out of date.";
  let leaving = false;
  addEventListener("beforeunload", () => (leaving = true) && setTimeout(() => (leaving = false), 2000));
  document.addEventListener("htmx:error", ({ detail: { ctx } }) => {
    if (!ctx?.request || ctx.response || leaving) return;
    refuse(ctx, changes(ctx) ? "No answer came from the server. See whether it took effect before you try again." : OFFLINE);
  });

  const kept = sessionStorage.getItem("notice");
  sessionStorage.removeItem("notice");
  if (kept) casework.notify(kept);
})();
