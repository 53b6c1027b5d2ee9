// The runtime with its visits and its history of lessons, which are saved whenever they change.
import { Runtime } from "./bitfleet.js";
import { say } from "./controls.js";
import { allRecords, ownRecord, putRecord } from "./storage.js";

const SAVE_INTERVAL_MS = 10_000; // for what it learns without lessons
const NOT_KEPT = "This browser cannot keep the lessons. Download the state, under More, before you leave.";

export class Session {
  visits = new Map();
  device = `browser-${Math.random().toString(36).slice(2, 6)}`; // tells its reports from another phone's
  isPaused = false;
  onChange = () => {};
  /** The records of other models that hold lessons. */
  earlier = [];
  #gestures = []; // how many lessons each tap or hold gave, for undoing them together
  #savedAt = performance.now();
  #isKept = true;
  #isResumed = false; // until then, saving could replace a record that was never read

  static async open(whileWaiting) {
    const session = new Session();
    const site = await (await fetch("site.json")).json();
    session.site = site;
    session.runtime = await Runtime.open("model.bfm", { method: site.method });
    await ownRecord(site.key, whileWaiting);
    await session.#resume().catch(() => session.#cannotKeep());
    document.addEventListener("visibilitychange", () => session.save());
    addEventListener(
      "beforeunload",
      (event) => session.#isKept || !session.canUndo || event.preventDefault(),
    );
    return session;
  }

  async #resume() {
    const records = await allRecords();
    const own = records.find((record) => record.key === this.site.key);
    this.earlier = records.filter((record) => record !== own && record.taught);
    try {
      if (own) this.runtime.loadState(own.state);
      if (own) [this.visits, this.device, this.#gestures] = [own.visits, own.device, own.gestures];
      else if (this.earlier.length) say("This model is new here. Earlier lessons are kept under More.");
    } catch (error) {
      const aside = { ...own, key: `${own.key} ${own.savedAt}` };
      await putRecord(aside);
      this.earlier.push(aside);
      say(`${error.message}. It is kept under More.`, true);
    }
    this.#isResumed = true;
  }

  #cannotKeep() {
    this.#isKept = false;
    say(NOT_KEPT, true);
  }

  async save() {
    this.#savedAt = performance.now();
    const { runtime, site, visits, device } = this;
    const about = { key: site.key, title: site.title, savedAt: Date.now(), taught: runtime.lessons.length };
    try {
      if (!this.#isResumed) throw new Error("the records were not read");
      await putRecord({ ...about, state: runtime.stateBytes(), visits, device, gestures: this.#gestures });
      this.#isKept = true;
    } catch {
      this.#cannotKeep();
    }
  }

  #changed() {
    const labels = this.runtime.labels;
    this.visits = new Map([...this.visits].filter(([label]) => labels.includes(label)));
    this.save();
    this.onChange();
  }

  /** After a step. Returns whether it ended a visit. */
  countVisit() {
    const visit = this.runtime.finishedVisit;
    if (visit) this.visits.set(visit.label, (this.visits.get(visit.label) ?? 0) + 1);
    if (visit || performance.now() - this.#savedAt > SAVE_INTERVAL_MS) this.save();
    return Boolean(visit);
  }

  get canUndo() {
    return this.#gestures.length > 0;
  }

  teach(frame, label, startsGesture) {
    this.runtime.teach(frame, label);
    if (!this.canUndo) navigator.storage?.persist?.();
    this.#gestures.push(1 + (startsGesture ? 0 : (this.#gestures.pop() ?? 0)));
    this.save();
  }

  undo() {
    const count = this.#gestures.pop();
    for (let lesson = 0; lesson < count; lesson++) this.runtime.undoLesson();
    this.#changed();
    return count;
  }

  /** For a change after which the lessons can only be undone one by one. */
  rewrite(change) {
    change(this.runtime);
    this.#gestures = Array(this.runtime.lessons.length).fill(1);
    this.#changed();
  }

  clearVisits() {
    this.visits.clear();
    this.#changed();
  }
}
