// The admins' pages: copying, values that are shown once, and dialogs that the server sends.
"use strict";

(() => {
  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copy]"), field = button?.parentElement.querySelector("input");
    if (!field) return;
    field.select();
    // A page served without TLS has no clipboard.
    const copied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
    button.querySelector("span").textContent = copied ? "Copied" : "Press Ctrl+C";
  });

  document.addEventListener("close", ({ target: dialog }) => {
    if (dialog.querySelector("[data-shown-once]")) location.reload();
    else dialog.querySelectorAll(".masked").forEach((field) => (field.value = ""));
  }, true);

  document.addEventListener("htmx:after:swap", () => {
    for (const sent of document.querySelectorAll("[data-opens]")) {
      delete sent.dataset.opens;
      sent.querySelector("dialog").showModal();
    }
  });

  // A form whose choices change the page that it is on.
  document.addEventListener("change", ({ target }) => target.closest("form[data-follows]")?.requestSubmit());
})();
