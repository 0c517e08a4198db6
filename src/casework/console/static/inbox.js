// Choosing approvals in the inbox's list.
"use strict";

(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];

  function showChoice() {
    const boxes = all("[name=chosen]"), chosen = boxes.filter((box) => box.checked).length;
    all("[data-chosen]").forEach((each) => (each.textContent = chosen));
    all("[data-needs-choice]").forEach((each) => (each.disabled = !chosen));
    for (const each of all("[data-choose-all]")) {
      Object.assign(each, { checked: chosen > 0 && chosen === boxes.length, indeterminate: chosen > 0 && chosen < boxes.length });
    }
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-choose-all]")) all("[name=chosen]").forEach((box) => (box.checked = target.checked));
    if (target.matches("[data-choose-row]")) document.activeElement.closest("li")?.querySelector("[name=chosen]")?.click();
    showChoice();
  });
  addEventListener("pageshow", showChoice);
})();
