// The composer, and what happens as turns come and go. The server draws every turn.
"use strict";

(() => {
  const OPEN = ["running", "paused"];

  function compose(chat, form) {
    const { text, files, audio } = form.elements, hint = form.querySelector("[data-hint]");

    function hold(chosen) {
      const held = new DataTransfer();
      chosen.forEach((file) => held.items.add(file));
      files.files = held.files;
      attached = chosen;
      form.querySelector(".attached").replaceChildren(...chosen.map(chip));
    }
    function chip(file) {
      const made = form.querySelector("[data-chip]").content.cloneNode(true), button = made.querySelector("button");
      made.querySelector("span").textContent = file.name;
      button.ariaLabel = `Remove ${file.name}`;
      button.addEventListener("click", () => (hold(attached.filter((other) => other !== file)), text.focus()));
      return made;
    }
    let attached = [];
    const attach = ([...added]) => hold([...attached.filter((file) => !added.some(({ name }) => name === file.name)), ...added]);

    form.querySelector("[data-attach]").addEventListener("click", () => files.click());
    files.addEventListener("change", () => attach(files.files));
    const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
    chat.addEventListener("dragover", (event) => carriesFiles(event) && (event.preventDefault(), chat.classList.add("dropping")));
    chat.addEventListener("dragleave", () => chat.classList.remove("dropping"));
    chat.addEventListener("drop", (event) => {
      chat.classList.remove("dropping");
      if (!carriesFiles(event)) return;
      event.preventDefault();
      const folder = [...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory);
      folder ? casework.notify("A folder cannot be attached. Make a zip of it.", true) : attach(event.dataTransfer.files);
    });

    text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (text.value.trim()) form.querySelector("[data-send]").click();
    });

    // What is typed or attached while a message is on its way belongs to the next one.
    let sent = null;
    form.addEventListener("htmx:before:request", () => {
      sent = { text: audio.files.length ? "" : text.value, files: attached };
      hint.textContent = audio.files.length ? "Transcribing…" : attached.length ? "Uploading…" : "";
    });
    form.addEventListener("htmx:finally:request", () => (hint.textContent = audio.value = ""));
    chat.addEventListener("chat:started", ({ detail }) => {
      form.elements.conversation.value = detail.conversation;
      if (text.value.startsWith(sent.text)) text.value = text.value.slice(sent.text.length);
      hold(attached.filter((file) => !sent.files.includes(file)));
    });
  }

  function follow(chat) {
    const thread = chat.querySelector(".thread"), turns = chat.querySelector(".turns");
    const statuses = new Map([...turns.children].map(({ dataset }) => [dataset.run, dataset.status]));
    const tell = (turn, name) => turn.dispatchEvent(new CustomEvent(name, { bubbles: true, detail: { ...turn.dataset } }));
    let atEnd = true, lastTop = 0, focused = null;

    function look() {
      for (const turn of turns.children) {
        const { run, status } = turn.dataset, before = statuses.get(run);
        statuses.set(run, status);
        if (!before) (atEnd = true), tell(turn, "chat:started");
        if (status === before || status === "running") continue;
        const said = [...turn.querySelectorAll("[data-said]")].map((part) => part.innerText);
        chat.querySelector("[data-announcer]").textContent = said.join(" ");
        tell(turn, OPEN.includes(status) ? "chat:paused" : "chat:ended");
      }
      const busy = turns.lastElementChild?.matches("[data-busy]") ?? false;
      chat.querySelector("[data-send]")?.toggleAttribute("disabled", busy);
      chat.querySelector("[data-talk]")?.setAttribute("aria-disabled", busy); // it keeps the focus, for the next turn
      // A button that goes with its turn, or is disabled, must not drop the keyboard at the top of the page.
      if (focused && (!focused.isConnected || focused.disabled)) chat.querySelector("textarea")?.focus();
    }
    chat.addEventListener("focusin", ({ target }) => (focused = target));
    chat.addEventListener("focusout", ({ relatedTarget }) => relatedTarget && (focused = null));
    new MutationObserver(look).observe(turns, { childList: true });

    // It keeps to the latest words, unless the reader has scrolled up.
    thread.addEventListener("scroll", () => {
      const near = thread.scrollHeight - thread.scrollTop - thread.clientHeight < 40;
      atEnd = near || (atEnd && thread.scrollTop >= lastTop);
      lastTop = thread.scrollTop;
    });
    const grown = new ResizeObserver(() => atEnd && (thread.scrollTop = thread.scrollHeight));
    [thread, turns].forEach((each) => grown.observe(each));
    look();
  }

  const chat = document.querySelector(".chat"), form = chat?.querySelector("form.composer");
  if (form) compose(chat, form);
  if (chat) follow(chat);

  // A conversation gets its address and its place in the list with its first turn.
  const page = document.querySelector(".chat-page");
  page?.addEventListener("chat:started", ({ detail: { conversation } }) => {
    const { address } = page.dataset;
    history.replaceState(history.state, "", `${address}/${conversation}`);
    htmx.ajax("GET", `${address}/conversations?current=${conversation}`, { target: ".conversations ul", source: ".conversations" });
  });
})();
