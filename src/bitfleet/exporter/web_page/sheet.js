// What is under "More": files, measuring the device, and forgetting. Nothing taught goes without a question.
import { $, counted, download, named, onFiles, reporting, say } from "./controls.js";
import { deleteRecord } from "./storage.js";

const PROBE_SECONDS = Number(new URLSearchParams(location.search).get("seconds")) || 45;

export function setUpSheet(session) {
  const { runtime, site } = session;
  const on = (id, action) => ($(id).onclick = reporting(action));
  const fileName = (ending) => `${session.device || "browser"}.${ending}`;
  const mayReplace = (question) =>
    !session.canUndo || confirm(`${question} What was taught here will be lost.`);

  function describe() {
    const [height, width] = runtime.inputShape;
    const lessons = `${runtime.lessons.length} of ${runtime.lessonCapacity} lessons`;
    $("facts").textContent = `${site.title}: ${width}×${height} pixels, ${site.method}, ${lessons}.`;
    const taught = [...new Set(runtime.lessons)];
    $("forgotten").replaceChildren(
      ...taught.map((label) => new Option(label ?? "Nothing there", label ?? "")),
    );
    $("forgotten").disabled = $("forget").disabled = !taught.length;
  }

  function rewrite(change, outcome) {
    session.rewrite(change);
    describe();
    say(outcome);
  }

  function load(state) {
    if (mayReplace("Load this state?")) rewrite(() => runtime.loadState(state), "Loaded the state.");
  }

  function listEarlier(record) {
    const row = $("earlier-row").content.firstElementChild.cloneNode(true);
    const [save, use, remove] = row.querySelectorAll("button");
    const about = `${counted(record.taught, "lesson")} for ${record.title}`;
    row.querySelector("p").textContent = `${about}, ${new Date(record.savedAt).toLocaleString()}`;
    save.onclick = () => download(record.state, `${record.title}.bfstate`);
    use.onclick = reporting(() => load(record.state));
    remove.onclick = reporting(
      () => confirm(`Delete ${about}?`) && deleteRecord(record.key).then(() => row.remove()),
    );
    $("earlier").append(row);
    $("earlier").hidden = false;
  }

  async function measure() {
    const worker = new Worker("measure.js", { type: "module" });
    session.isPaused = $("measure").disabled = true;
    say(`Measuring for ${PROBE_SECONDS} s or a little more. Keep this page in front.`);
    const { profile, problem } = await new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = () => resolve({ problem: "the probe did not start." });
      worker.postMessage(PROBE_SECONDS);
    });
    worker.terminate();
    session.isPaused = $("measure").disabled = false;
    if (problem) throw new Error(problem);
    download(profile, fileName("profile"));
    say(`Downloaded ${fileName("profile")}, for bitfleet search --device and for fleet files.`);
  }

  on("more", () => {
    describe();
    say("");
    $("sheet").showModal();
  });
  on("close", () => $("sheet").close());
  on("measure", measure);
  on("save-state", () => download(runtime.stateBytes(), fileName("bfstate")));
  on("save-report", () => download(runtime.reportBytes(session.device), fileName("bfr")));
  on("clear-visits", () => confirm("Set every count of visits to 0?") && session.clearVisits());
  on("forget", () => {
    const label = $("forgotten").value || null;
    const lessons = `the lessons of ${named(label)}`;
    if (confirm(`Forget ${lessons}?`)) rewrite(() => runtime.forget(label), `Forgot ${lessons}.`);
  });
  on("reset", () => mayReplace("Forget everything?") && rewrite(() => runtime.reset(), "Forgot everything."));
  onFiles($("load-state"), $("state-file"), async ([file]) => load(await file.arrayBuffer()));
  $("device").value = session.device;
  $("device").onchange = () => {
    session.device = $("device").value.trim();
    session.save();
  };
  $("credit").textContent = site.credit;
  session.earlier.forEach(listEarlier);
}
