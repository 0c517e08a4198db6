// Choosing a run's input. Files, folders and drops add up to one list, which is shown before it is sent.
"use strict";

(() => {
  const MOST_SHOWN = 100;
  const LITTER = /(^|\/)((\.ds_store|thumbs\.db|desktop\.ini|__macosx|\.git|\.gitkeep)(\/|$)|\._|~\$|\.~lock\.)/i;
  const form = document.getElementById("start"), manifest = form.elements.manifest;
  const [list, summary, clear] = ["chosen", "chosen-summary", "chosen-clear"].map((id) => document.getElementById(id));
  const takesCases = "cases" in form.dataset, suffixes = form.dataset.manifests.split(" ");
  /** Each is {path, file}. A path that ends in a slash is an empty folder. */
  let chosen = [];
  /** Folders that are still being read. */
  let reading = 0;

  const counted = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
  const topOf = ({ path }) => path.split("/")[0];

  function measured(items) {
    const files = items.filter(({ path }) => !path.endsWith("/")), bytes = files.reduce((sum, { file }) => sum + file.size, 0);
    const size = bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;
    return { size, all: `${counted(files.length, "file")}, ${size}` };
  }

  // Nothing replaces what has the same name: two scanners can both make scan_0001.pdf. The same file twice is one.
  function add(items) {
    const mark = ({ path, file }) => `${path}\n${file.size}\n${file.size && file.lastModified}`;
    const known = new Set(chosen.map(mark)), taken = new Set(chosen.map(topOf));
    for (const [top, own] of Map.groupBy(items.filter(({ path }) => !LITTER.test(path)), topOf)) {
      if (own.every((item) => known.has(mark(item)))) continue;
      let name = top;
      for (let copy = 2; taken.has(name); copy++) name = top.replace(own[0].path === top ? /(\.[^.]*)?$/ : /()$/, ` (${copy})$1`);
      taken.add(name);
      for (const { path, file } of own) chosen.push({ path: name + path.slice(top.length), file });
    }
    changed();
  }

  /** What lies at the top of the batch. One folder alone is the batch itself. */
  function entries() {
    const tops = new Set(chosen.map(topOf)), [only] = tops;
    const folder = tops.size === 1 && chosen[0].path.includes("/") ? `${only}/` : "";
    const inside = chosen.filter(({ path }) => path !== folder);
    return [...Map.groupBy(inside, ({ path }) => path.slice(folder.length).split("/")[0])]
      .map(([name, items]) => ({ name, items, path: folder + name, isFile: items[0].path === folder + name }))
      .sort((a, b) => byName(a.name, b.name));
  }
  const byName = new Intl.Collator("en", { numeric: true }).compare;

  function changed() {
    const tables = entries().filter(({ name, isFile }) => takesCases && isFile && suffixes.some((end) => name.toLowerCase().endsWith(end)));
    const offered = tables.slice(0, MOST_SHOWN).map(({ path }) => path), before = [...manifest.options].map(({ value }) => value);
    if (["", ...offered].join("\n") !== before.join("\n")) {
      manifest.replaceChildren(new Option("Each subfolder or loose file", ""), ...offered.map((path) => new Option(`The rows of ${path}`, path)));
      manifest.value = offered.length === 1 ? offered[0] : "";
    }
    document.getElementById("manifest-choice").hidden = !offered.length || (chosen.length === 1 && !chosen[0].path.includes("/"));
    show();
  }

  function show() {
    const all = entries(), isZip = chosen.length === 1 && /^[^/]*\.zip$/i.test(chosen[0].path), { size, all: total } = measured(chosen);
    if (reading) summary.textContent = "Reading the folder…";
    else if (!chosen.length) summary.textContent = "";
    else if (!takesCases) summary.textContent = total;
    else if (manifest.value) summary.textContent = `A case for each row of ${manifest.value} · ${total}`;
    else if (isZip) summary.textContent = `A case for each subfolder or loose file in the zip · ${size}`;
    else summary.textContent = `${counted(all.length, "case")} · ${total}`;
    list.replaceChildren(...all.slice(0, MOST_SHOWN).map(row));
    if (all.length > MOST_SHOWN) list.append(Object.assign(document.createElement("li"), { textContent: `and ${(all.length - MOST_SHOWN).toLocaleString("en")} more` }));
    list.hidden = !all.length;
    clear.hidden = !chosen.length;
  }

  function row({ name, items, isFile }) {
    const made = document.getElementById("chosen-row").content.cloneNode(true), button = made.querySelector("button");
    made.querySelector(isFile ? "[data-folder]" : "[data-file]").remove();
    made.querySelector(".text").textContent = name;
    made.querySelector("small").textContent = measured(items)[isFile ? "size" : "all"];
    button.ariaLabel = `Remove ${name}`;
    button.addEventListener("click", () => remove(new Set(items)));
    return made;
  }

  function remove(items) {
    chosen = chosen.filter((item) => !items.has(item));
    changed();
    (list.hidden ? form.querySelector("[type=file]") : list).focus();
  }

  async function walk(entry, path, found) {
    if (entry.isFile) return found.push({ path, file: await new Promise((...settle) => entry.file(...settle)) });
    const reader = entry.createReader(), before = found.length;
    // A folder is given a hundred entries at a time.
    for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      for (const each of some) if (!LITTER.test(each.name)) await walk(each, `${path}/${each.name}`, found);
    }
    if (found.length === before) found.push({ path: `${path}/`, file: new Blob() });
  }

  form.addEventListener("change", ({ target }) => {
    if (target === manifest) show();
    if (target.type !== "file") return;
    add([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    target.value = "";
  });
  clear.addEventListener("click", () => remove(new Set(chosen)));

  // The whole page takes a drop, or the browser would leave it to show the file.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => hasFiles(event) && (event.preventDefault(), form.classList.add("dragging")));
  document.addEventListener("dragleave", (event) => event.relatedTarget || form.classList.remove("dragging"));
  document.addEventListener("drop", async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    form.classList.remove("dragging");
    const dropped = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    reading++;
    show();
    try {
      const sets = [];
      for (const [entry, file] of dropped) {
        if (entry?.isDirectory) await walk(entry, entry.name, (sets[sets.length] = []));
        else sets.push([{ path: file.name, file }]);
      }
      const names = new Set(sets.map(([first]) => topOf(first)));
      (names.size === sets.length ? [sets.flat()] : sets).forEach(add);
    } catch (error) {
      casework.notify(`What you dropped could not be read, so none of it was added: ${error.message}`, true);
    }
    reading--;
    show();
  });

  form.addEventListener("htmx:config:request", (event) => {
    if (reading) {
      event.preventDefault();
      return casework.notify("The folder is still being read. Start the run when it is listed.");
    }
    for (const { path, file } of chosen) event.detail.ctx.request.body.append("source", new File([file], path));
  });
})();
