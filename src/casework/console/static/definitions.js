// The editor: problems in their place, and no answer from the server ever replaces something that was typed after the question.
"use strict";

(() => {
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const editor = one("#editor");

  // Counts of edits: all so far, and those that the server's word on "unsaved" covers.
  let edits = 0, covered = 0, afterSaving = null;
  const isUnsaved = () => edits !== covered || one("[data-unsaved]")?.dataset.unsaved === "true";

  function showLines() {
    const source = one("#source"), lines = one(".lines");
    if (!source) return;
    const texts = source.value.split("\n");
    while (lines.children.length > texts.length) lines.lastChild.remove();
    texts.forEach((text, index) => {
      const line = lines.children[index] ?? lines.appendChild(document.createElement("div"));
      const words = line.firstChild ?? line.appendChild(document.createElement("span"));
      if (words.textContent !== text) words.textContent = text;
    });
    source.scrollTop = 0;
  }

  const placeOf = (problem) => all("#editor :not(li)[data-field]").find((each) => each.dataset.field === problem.dataset.field);

  // The message stands beside its line if it fits there. It is always in the list too.
  function mark(line, message) {
    line.dataset.problem ??= message;
    const end = [...line.firstChild.getClientRects()].at(-1)?.right ?? 0;
    line.classList.toggle("roomy", line.getBoundingClientRect().right - end > 40 + 6.5 * line.dataset.problem.length);
  }

  function showState() {
    one("#thread")?.scrollTo(0, one("#thread").scrollHeight);
    if (!editor) return;
    showLines();
    if (one("#unsaved")) one("#unsaved").hidden = !isUnsaved();
    all(".at-field").forEach((each) => each.remove());
    all("[data-problem]").forEach((each) => delete each.dataset.problem);
    for (const problem of all("#findings [data-line]")) {
      const message = problem.lastElementChild.textContent, line = one(".lines")?.children[problem.dataset.line - 1];
      if (line) mark(line, message);
      else placeOf(problem)?.append(Object.assign(document.createElement("p"), { className: "at-field", textContent: message }));
    }
  }

  function goTo(problem) {
    const source = one("#source"), place = placeOf(problem);
    if (source) {
      const before = source.value.split("\n").slice(0, problem.dataset.line).join("\n").length;
      source.focus({ preventScroll: true });
      source.setSelectionRange(before, before);
      one(".lines").children[problem.dataset.line - 1]?.scrollIntoView({ block: "center" });
    } else if (place) {
      place.scrollIntoView({ block: "center" });
      place.querySelector("input, select, textarea")?.focus({ preventScroll: true });
    } else one("#show-source").click();
  }

  function select(tab) {
    for (const each of tab.parentElement.children) {
      each.ariaSelected = each === tab;
      document.getElementById(each.getAttribute("aria-controls")).hidden = each !== tab;
    }
  }

  editor?.addEventListener("input", ({ target }) => {
    if ("aside" in target.dataset) return;
    edits++;
    showLines();
    one("#unsaved").hidden = false;
    editor.dispatchEvent(new Event("typed"));
  });

  // What works on the saved draft saves it first.
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-saves]");
    if (!button || !editor || !isUnsaved()) return;
    event.preventDefault();
    event.stopPropagation();
    afterSaving = button;
    editor.requestSubmit();
  }, true);

  document.addEventListener("click", ({ target }) => {
    if (target.matches("[role=tab]")) select(target);
    if (target.matches("[data-goes]")) goTo(target.closest("li"));
  });

  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    let button;
    if (key === "s" && (event.ctrlKey || event.metaKey)) button = one("#save");
    else if (key === "Enter" && target.dataset.enter) button = document.getElementById(target.dataset.enter);
    else if (key === "Enter" && "sends" in target.dataset && !event.shiftKey && !event.isComposing) button = target.form.querySelector("[data-saves]");
    else if (target.matches("[role=tab]")) button = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
    if (!button) return;
    event.preventDefault();
    if (button.matches("[role=tab]")) button.focus();
    button.click();
  });

  document.addEventListener("htmx:config:request", ({ detail: { ctx } }) => (ctx.edits = edits));

  document.addEventListener("htmx:after:request", (event) => {
    const { ctx } = event.detail, answer = ctx.response.headers.get("x-editor");
    if (answer === "whole" && ctx.edits !== edits) {
      event.preventDefault();
      ctx.outdated = true;
    } else if (answer) covered = ctx.edits;
    if (ctx.sourceElement.matches("[data-leaves]") && ctx.response.status < 400) removeEventListener("beforeunload", warn);
  });

  document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    const element = ctx.sourceElement;
    if (ctx.outdated) return setTimeout(() => (element === editor ? editor.requestSubmit() : element.click()), 300);
    if (element !== editor) return;
    const next = afterSaving;
    afterSaving = null;
    if (ctx.response?.headers.get("x-editor") === "saved") setTimeout(() => next?.click());
    else one("#news").scrollIntoView({ block: "nearest" });
  });

  const warn = (event) => editor && isUnsaved() && event.preventDefault();
  addEventListener("beforeunload", warn);
  document.addEventListener("builder-answered", () => one("#catch-up")?.click());
  document.addEventListener("htmx:before:settle", showState);
  document.addEventListener("htmx:after:swap", showState);
  showState();
})();
