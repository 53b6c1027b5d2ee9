// What the parts of the page share: finding elements, messages, downloads, and buttons that can be held.

const HOLD_INTERVAL_MS = 400;

export const $ = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const named = (label) => (label === null ? "the empty scene" : `“${label}”`);

/** Unchanged text is left alone, or a screen reader would say it again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function say(text, isProblem = false) {
  for (const line of [$("message"), $("sheet-message")]) {
    line.textContent = text.charAt(0).toUpperCase() + text.slice(1);
    line.classList.toggle("problem", isProblem);
  }
}

export const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    say(error.message, true);
  }
};

export function download(content, name) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `button` opens the file `input`, which may then be given the same files again. */
export function onFiles(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = reporting(() => {
    const files = [...input.files];
    input.value = "";
    return files.length && take(files);
  });
}

/** A tap calls `act(true)`. Holding, by pointer or with the space bar, goes on with `act(false)` until it fails. */
export function onTapOrHold(button, act) {
  let timer;
  let hasActed = false;
  const release = () => {
    clearInterval(timer);
    button.classList.remove("pressed");
  };
  const press = () => {
    release();
    hasActed = false;
    button.classList.add("pressed");
    timer = setInterval(() => {
      if (!act(!hasActed)) release();
      hasActed = true;
    }, HOLD_INTERVAL_MS);
  };
  button.onpointerdown = (event) => event.button === 0 && press();
  button.onkeydown = (event) => {
    if (event.key === " " && !event.repeat) press();
    if (event.key === "Enter" && event.repeat) event.preventDefault();
    else if (event.key === "Enter") hasActed = false;
  };
  button.onclick = () => {
    if (!hasActed) act(true);
    hasActed = false;
  };
  button.oncontextmenu = (event) => event.preventDefault(); // a long touch would open it
  for (const end of ["pointerup", "pointerleave", "pointercancel", "keyup", "blur"]) {
    button.addEventListener(end, release);
  }
}
