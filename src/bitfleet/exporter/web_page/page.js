// The live page: shows each frame's answer, and turns taps and holds into lessons.
import { softmax } from "./bitfleet.js";
import { $, counted, named, onTapOrHold, reporting, say, setText } from "./controls.js";
import { Pictures } from "./pictures.js";
import { Session } from "./session.js";
import { setUpSheet } from "./sheet.js";

const MOST_LESSONS_A_HOLD = 10;
const [LEAST_VISIT_FRAMES, VISIT_GAP_FRAMES] = [3, 8];
const NEWEST_FRAME_WEIGHT = 0.4; // in the shares that are shown, which would otherwise flicker

let session, runtime, pictures;
let shares = [];

function listClasses() {
  const { labels, lessons } = runtime;
  const rows = $("classes").children;
  while (rows.length > labels.length) rows[labels.length].remove();
  labels.forEach((label, index) => {
    const row = rows[index] ?? $("classes").appendChild(newRow(index));
    const [name, visits, tally] = row.children;
    const taught = lessons.filter((each) => each === label).length;
    setText(name, label);
    setText(tally, taught ? counted(taught, "lesson") : "");
    setText(visits, counted(session.visits.get(label) ?? 0, "visit"));
    row.hidden = index < session.site.placeholders && !taught;
  });
  $("hint").hidden = [...rows].every((row) => row.hidden);
  $("first-hint").hidden = !$("hint").hidden;
  $("undo").disabled = !session.canUndo;
  let number = 1;
  while (labels.includes(`Object ${number}`)) number++;
  $("new-name").placeholder = `Object ${number}`;
}

function newRow(index) {
  const row = $("class-row").content.firstElementChild.cloneNode(true);
  teachWith(row, () => runtime.labels[index]);
  return row;
}

function showAnswer(frame) {
  const top = shares.indexOf(Math.max(...shares));
  const rows = [...$("classes").children];
  const isPlaceholder = rows[top]?.hidden;
  const isKnown = Boolean(frame) && runtime.recognised && !isPlaceholder;
  const isBlank = rows.every((row) => row.hidden);
  const otherwise = isBlank ? "Teach me something" : runtime.recognised ? "Something else" : "Nothing there";
  setText($("answer"), !frame ? "No picture" : isKnown ? runtime.labels[top] : otherwise);
  $("answer").classList.toggle("nothing", !isKnown);
  $("confidence").textContent = isKnown ? `${Math.round(100 * shares[top])}%` : "";
  rows.forEach((row, index) => {
    row.style.setProperty("--share", `${frame && runtime.recognised ? 100 * shares[index] : 0}%`);
    row.ariaCurrent = isKnown && index === top ? "true" : null;
  });
}

/** Dims what a crop leaves out, and draws the model's own image in a corner. */
function showSeenPart(frame) {
  $("seen").hidden = !frame;
  const outside = $("outline").firstElementChild;
  if (!frame) return outside.removeAttribute("d");
  const [height, width, channels] = runtime.inputShape;
  if (runtime.fit === "crop") {
    const scale = Math.min(frame.width / width, frame.height / height);
    const centred = (w, h) => `M${(frame.width - w) / 2} ${(frame.height - h) / 2}h${w}v${h}h${-w}z`;
    $("outline").setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
    outside.setAttribute(
      "d",
      centred(2 * frame.width, 2 * frame.height) + centred(scale * width, scale * height),
    );
  }
  const [image, seen] = [runtime.image, new ImageData(width, height)];
  const pixels = seen.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let c = 0; c < 3; c++) pixels[4 * pixel + c] = image[channels * pixel + (channels < 3 ? 0 : c)];
  }
  Object.assign($("seen").firstElementChild, { width, height }).getContext("2d").putImageData(seen, 0, 0);
}

function classify(frame) {
  if (frame && !session.isPaused) {
    runtime.timeVisits(pictures.isPhoto ? 1 : LEAST_VISIT_FRAMES, VISIT_GAP_FRAMES);
    const latest = softmax(runtime.step(frame));
    const weight = shares.length === latest.length ? NEWEST_FRAME_WEIGHT : 1;
    shares = Array.from(latest, (share, index) => weight * share + (1 - weight) * (shares[index] ?? 0));
    if (session.countVisit()) listClasses();
  }
  if (!frame) shares = [];
  showAnswer(frame);
  showSeenPart(frame);
}

function endVisit() {
  runtime.endVisit();
  if (session.countVisit()) listClasses();
}

/** After a lesson, or anything else that changes what the model knows. */
function showEffect() {
  runtime.endVisit(); // uncounted: the visit starts again, so that it counts for the corrected class
  shares = [];
  listClasses();
  classify(pictures.frame);
}

/** `labelOf` is asked once for each tap or hold. */
function teachWith(button, labelOf) {
  let label, count;
  onTapOrHold(button, (isFirst) => {
    if (isFirst) [label, count] = [labelOf(), 0];
    try {
      if (!pictures.frame) throw new Error("there is no picture to teach.");
      session.teach(pictures.frame, label, isFirst);
    } catch (error) {
      return say(error.message, true);
    }
    label = runtime.lessons.at(-1); // as the class spells it
    showEffect();
    say(`${counted(++count, "lesson")} of ${named(label)}.`);
    if (isFirst) $("classes").children[runtime.labels.indexOf(label)]?.scrollIntoView({ block: "nearest" });
    navigator.vibrate?.(10);
    return pictures.isMoving && count < MOST_LESSONS_A_HOLD;
  });
}

function takeNewName() {
  const name = $("new-name").value.trim() || $("new-name").placeholder;
  if (pictures.frame) $("new-name").value = "";
  return name;
}

async function start() {
  session = await Session.open(() =>
    setText($("notice"), "This page is open in another tab. Close that one."),
  );
  runtime = session.runtime;
  pictures = new Pictures(classify, endVisit);
  session.onChange = showEffect;
  setUpSheet(session);
  teachWith($("new-class"), takeNewName);
  teachWith($("nothing"), () => null);
  $("new-name").onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    $("new-class").focus();
  };
  $("undo").onclick = reporting(() => say(`Took back ${counted(session.undo(), "lesson")}.`));
  $("panel").inert = false;
  listClasses();
  navigator.serviceWorker?.register("offline.js").catch(() => {}); // refused under a self-signed certificate
  await pictures.openCamera();
}

start().catch((error) => {
  const tooOld = "This browser lacks WebAssembly SIMD. Please update it.";
  $("notice").textContent =
    error instanceof WebAssembly.CompileError ? tooOld : `Cannot start: ${error.message}`;
});
