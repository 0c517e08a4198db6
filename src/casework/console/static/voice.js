// Push-to-talk, and playing what a turn has released.
"use strict";

(() => {
  const TAP_MS = 400, LONGEST_MS = 5 * 60_000, RATE = 16_000;
  const talkAt = ({ target }) => target.closest?.("[data-talk]:not([aria-disabled=true])");
  let take = null, playing = null;

  // Every endpoint reads WAV, and its length, which is what is paid for, can be told without decoding it.
  async function asWave(recorded) {
    const sound = await new OfflineAudioContext(1, 1, RATE).decodeAudioData(await recorded.arrayBuffer());
    const samples = Int16Array.from(sound.getChannelData(0), (level) => Math.max(-1, Math.min(1, level)) * 32767);
    const words = (...values) => new Uint32Array(values), halves = (...values) => new Uint16Array(values);
    const layout = ["fmt ", words(16), halves(1, 1), words(RATE, RATE * 2), halves(2, 16)];
    const parts = ["RIFF", words(36 + samples.byteLength), "WAVE", ...layout, "data", words(samples.byteLength), samples];
    return new File(parts, "recording.wav", { type: "audio/wav" });
  }

  function show(button, pressed, hint) {
    button.ariaPressed = String(pressed);
    button.form.querySelector("[data-hint]").textContent = hint;
  }

  async function start(button, at) {
    if (button.form.matches(".htmx-request")) return;
    if (!navigator.mediaDevices) return casework.notify("Browsers allow the microphone only over HTTPS. Type your message instead.", true);
    const own = (take = { button, at, chunks: [] });
    hush();
    show(button, true, "Starting…");
    let stream;
    try {
      stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    } catch (error) {
      if (take === own) finish(false);
      const why = error.name === "NotAllowedError" ? "Allow the microphone for this site" : "No microphone could be opened. Connect one";
      return casework.notify(`${why}, or type your message.`, true);
    }
    own.release = () => stream.getTracks().forEach((track) => track.stop());
    if (take !== own) return own.release();
    own.recorder = new MediaRecorder(stream);
    own.recorder.addEventListener("dataavailable", ({ data }) => {
      own.chunks.push(data);
      if (take === own && data.size && own.chunks.length > 1) show(button, true, "Listening…");
    });
    own.recorder.start(100);
    own.timer = setTimeout(() => finish(true), LONGEST_MS);
  }

  async function finish(send) {
    const { button, recorder, chunks, release, timer } = take, { form } = button;
    take = null;
    clearTimeout(timer);
    show(button, false, "");
    if (recorder?.state === "recording") {
      await new Promise((stopped) => (recorder.addEventListener("stop", stopped), recorder.stop()));
    }
    release?.();
    if (!send) return;
    const held = new DataTransfer();
    try {
      held.items.add(await asWave(new Blob(chunks)));
    } catch {
      return casework.notify("Nothing was recorded. Hold the button until you have finished speaking.", true);
    }
    form.elements.audio.files = held.files;
    form.requestSubmit();
  }

  // Hold and let go, or tap twice: not everyone can hold a button down.
  const press = (button, { timeStamp }) => (take ? finish(true) : start(button, timeStamp));
  const letGo = ({ timeStamp }) => take && take.at !== null && (timeStamp - take.at > TAP_MS ? finish(true) : (take.at = null));
  const isPress = (event) => [" ", "Enter"].includes(event.key) && talkAt(event);
  document.addEventListener("pointerdown", (event) => event.button === 0 && talkAt(event) && press(talkAt(event), event));
  document.addEventListener("pointerup", letGo);
  document.addEventListener("pointercancel", () => take?.at && finish(false));
  document.addEventListener("contextmenu", (event) => talkAt(event) && event.preventDefault());
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") take ? finish(false) : hush();
    if (!isPress(event)) return;
    event.preventDefault();
    if (!event.repeat) press(talkAt(event), event);
  });
  document.addEventListener("keyup", (event) => isPress(event) && (event.preventDefault(), letGo(event)));
  document.addEventListener("visibilitychange", () => take && finish(false));
  document.addEventListener("click", (event) => {
    // A shortcut or a screen reader clicks with no pointer.
    if (talkAt(event) && event.detail === 0) press(talkAt(event), { timeStamp: null });
    const button = event.target.closest("[data-listen]");
    if (button) playing?.button === button ? hush() : play(button);
  });

  function hush() {
    playing?.sound.pause();
    playing?.button.setAttribute("aria-pressed", "false");
    playing = null;
  }

  const speeches = new WeakMap();
  async function fetched(button) {
    const response = await fetch(button.dataset.listen, { method: "POST", headers: casework.headers });
    if (!response.ok) throw new Error((await response.json()).error);
    return URL.createObjectURL(await response.blob());
  }

  async function play(button) {
    hush();
    const own = (playing = { button, sound: new Audio() });
    button.ariaPressed = "true";
    own.sound.addEventListener("ended", () => playing === own && hush());
    try {
      if (!speeches.has(button)) speeches.set(button, fetched(button)); // speech is paid for each time that it is made
      own.sound.src = await speeches.get(button).catch((error) => (speeches.delete(button), Promise.reject(error)));
      if (playing === own) await own.sound.play();
    } catch (error) {
      if (playing !== own) return;
      hush();
      const refused = error.name === "NotAllowedError";
      casework.notify(refused ? "Press Listen to hear the answer." : `The answer was not spoken. ${error.message}`, !refused);
    }
  }

  // Who speaks is spoken to. A turn has the button only once it has released something.
  const spoken = new Set();
  document.addEventListener("htmx:before:request", ({ target: form }) => {
    if (form.matches?.("form.composer")) form.toggleAttribute("data-spoken", form.elements.audio.files.length > 0);
  });
  document.addEventListener("chat:started", ({ target, detail }) => {
    if (target.closest(".chat").querySelector("[data-spoken]")) spoken.add(detail.run);
  });
  for (const name of ["chat:paused", "chat:ended"]) {
    document.addEventListener(name, ({ target, detail }) => {
      const button = target.querySelector("[data-listen]");
      if (button && spoken.has(detail.run) && detail.status !== "cancelled" && !take) play(button);
    });
  }
})();
