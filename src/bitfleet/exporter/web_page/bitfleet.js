// bitfleet's runtime for browsers and node: the C library, in WebAssembly. bitfleet.d.ts describes each call.

const beside = (name) => new URL(name, import.meta.url);

function asBytes(source) {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("expected a file's bytes");
}

async function read(source) {
  if (source instanceof Blob) return asBytes(await source.arrayBuffer());
  if (typeof source !== "string" && !(source instanceof URL)) return asBytes(source);
  if (globalThis.process?.versions?.node && !/^https?:/.test(source)) {
    return (await import(/* webpackIgnore: true */ "node:fs/promises")).readFile(source);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot load ${source}: status ${response.status}`);
  return asBytes(await response.arrayBuffer());
}

function nulTerminated(text) {
  if (typeof text !== "string" || text.includes("\0")) throw new TypeError("a name must be text without NUL");
  return new TextEncoder().encode(`${text}\0`);
}

/** One instance of the library, with its own memory. `c` has its functions. */
class Engine {
  static #compiled;
  #scratch = { at: 0, size: -1 };
  printed = [];

  static async start() {
    const engine = new Engine();
    const host = { now: () => performance.now(), print: (line) => engine.printed.push(engine.text(line)) };
    Engine.#compiled ??= await WebAssembly.compile(await read(beside("bitfleet.wasm")));
    engine.c = (await WebAssembly.instantiate(Engine.#compiled, { host })).exports;
    return engine;
  }

  /** A view, which the next allocation may empty. */
  bytes(at, size) {
    return new Uint8Array(this.c.memory.buffer, at, size);
  }

  text(at) {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(this.bytes(at, this.bytes(at).indexOf(0)));
  }

  allocate(size) {
    const at = size < 2 ** 30 ? this.c.bf_web_allocate(size) : 0;
    if (at <= 0) throw new Error(`there is no memory for ${size} more bytes`);
    return at;
  }

  /** Room that lasts for one call. */
  scratch(size) {
    if (size > this.#scratch.size) this.#scratch = { at: this.allocate(2 * size), size: 2 * size };
    return this.#scratch.at;
  }

  put(bytes, at = this.scratch(bytes.length)) {
    this.bytes(at).set(bytes);
    return at;
  }

  keep(bytes) {
    return this.put(bytes, this.allocate(bytes.length));
  }

  check(status, action) {
    if (status) throw new Error(`cannot ${action}: ${this.text(this.c.bf_status_text(status))}`);
  }

  methodNumber(method) {
    const names = [];
    for (let name; (name = this.c.bf_method_name(names.length));) names.push(this.text(name));
    if (!names.includes(method)) throw new Error(`the method must be one of ${names.join(", ")}`);
    return names.indexOf(method);
  }
}

let canvas;

/** The pixels of a video, an image, a bitmap or a canvas. */
function drawn(source) {
  const width = source.videoWidth ?? source.naturalWidth ?? source.displayWidth ?? source.width;
  const height = source.videoHeight ?? source.naturalHeight ?? source.displayHeight ?? source.height;
  if (!(width > 0 && height > 0)) throw new TypeError("this is not a frame, or it has no picture yet");
  canvas ??= new OffscreenCanvas(width, height);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.globalCompositeOperation = "copy";
  context.drawImage(source, 0, 0);
  return context.getImageData(0, 0, width, height);
}

export class Runtime {
  #engine;
  #c;
  #handle;
  #image;
  #imageBytes;
  #room = { at: 0, size: 0 }; // for the logits

  static async open(model = beside("model.bfm"), { method = "prior-norm", lessons = -1, state } = {}) {
    const [engine, file, saved] = await Promise.all([Engine.start(), read(model), state && read(state)]);
    const options = [engine.methodNumber(method), lessons, saved ? engine.put(saved) : 0, saved?.length];
    const status = engine.c.bf_web_open(engine.keep(file), file.length, ...options);
    engine.check(status, saved ? "use this model with this state" : "use this model");
    const runtime = new Runtime(engine);
    if (saved) runtime.loadState(saved);
    return runtime;
  }

  constructor(engine) {
    if (!(engine instanceof Engine)) throw new TypeError("use `await Runtime.open(model)`");
    const c = engine.c;
    this.#engine = engine;
    this.#c = c;
    this.#handle = c.bf_web_runtime();
    this.inputShape = [c.bf_web_height(), c.bf_web_width(), c.bf_web_channels()];
    this.fit = c.bf_web_crops() ? "crop" : "whole";
    this.fingerprint = c.bf_fingerprint(this.#handle) >>> 0;
    this.#imageBytes = this.inputShape.reduce((product, side) => product * side);
    this.#image = engine.allocate(this.#imageBytes);
  }

  get labels() {
    return Array.from({ length: this.#c.bf_class_count(this.#handle) }, (_, index) => {
      const label = this.#c.bf_label(this.#handle, index);
      return label ? this.#engine.text(label) : String(index);
    });
  }

  get recognised() {
    return Boolean(this.#c.bf_recognised(this.#handle));
  }

  get finishedVisit() {
    const c = this.#c;
    if (!c.bf_web_finished_visit()) return null;
    const [first, last] = [c.bf_web_visit_first() >>> 0, c.bf_web_visit_last() >>> 0];
    return {
      first,
      last,
      label: this.labels[c.bf_web_visit_class()],
      confidence: c.bf_web_visit_confidence(),
    };
  }

  get image() {
    return this.#engine.bytes(this.#image, this.#imageBytes).slice();
  }

  get lessons() {
    const [labels, length] = [this.labels, this.#c.bf_lesson_count(this.#handle)];
    return Array.from(
      { length },
      (_, number) => labels[this.#c.bf_lesson_class(this.#handle, number)] ?? null,
    );
  }

  get lessonCapacity() {
    return this.#c.bf_lesson_capacity(this.#handle);
  }

  step(frame) {
    return this.#logits(frame, (logits) => this.#c.bf_step(this.#handle, this.#image, logits));
  }

  predict(frame) {
    return this.#logits(frame, (logits) => this.#c.bf_predict(this.#handle, this.#image, logits, 0));
  }

  endVisit() {
    this.#c.bf_end_visit(this.#handle);
  }

  timeVisits(leastFrames, gap) {
    this.#c.bf_time_visits(this.#handle, leastFrames, gap);
  }

  teach(frame, label) {
    this.#take(frame);
    this.#engine.check(this.#c.bf_teach(this.#handle, this.#image, this.#name(label)), "teach this");
  }

  undoLesson() {
    this.#engine.check(this.#c.bf_undo_lesson(this.#handle), "undo a lesson");
  }

  forget(label) {
    this.#engine.check(this.#c.bf_forget(this.#handle, this.#name(label)), "forget this class");
  }

  reset() {
    this.#c.bf_reset(this.#handle);
  }

  stateBytes() {
    const size = this.#c.bf_state_bytes(this.#handle);
    const state = this.#engine.scratch(size);
    this.#engine.check(this.#c.bf_save_state(this.#handle, state, size), "save the state");
    return this.#engine.bytes(state, size).slice();
  }

  loadState(state) {
    const bytes = asBytes(state);
    const status = this.#c.bf_load_state(this.#handle, this.#engine.put(bytes), bytes.length);
    this.#engine.check(status, "use this state");
  }

  spotCheck(frame, label) {
    const logits = this.#logits(frame, (at) =>
      this.#c.bf_spot_check(this.#handle, this.#image, this.#name(label), at),
    );
    return this.labels[logits.indexOf(Math.max(...logits))] === this.#engine.text(this.#name(label));
  }

  reportBytes(device = "") {
    const [name, room] = [nulTerminated(device), this.#c.bf_report_bytes(this.#handle)];
    const report = this.#engine.scratch(room + name.length);
    const status = this.#c.bf_web_save_report(this.#engine.put(name, report + room), report, Date.now());
    this.#engine.check(status, "write a report under this name");
    return this.#engine.bytes(report, this.#c.bf_web_saved_report_bytes()).slice();
  }

  /** The class that is meant, whatever its case and spaces, or else a new one. */
  #name(label) {
    if (label === null) return 0;
    if (typeof label !== "string") throw new TypeError("a label is a class's name, or null for nothing");
    const tidy = (name) => name.trim().replace(/\s+/g, " ").normalize();
    const key = (name) => tidy(name.normalize("NFKC").replaceAll("_", " ")).toLowerCase();
    const labels = this.labels;
    const alike = labels.find((known) => key(known) === key(label));
    return this.#engine.put(nulTerminated(labels.includes(label) ? label : (alike ?? tidy(label))));
  }

  #logits(frame, compute) {
    this.#take(frame);
    const size = Float32Array.BYTES_PER_ELEMENT * this.#c.bf_class_count(this.#handle);
    if (size > this.#room.size) this.#room = { at: this.#engine.allocate(2 * size), size: 2 * size };
    this.#engine.check(compute(this.#room.at), "classify this frame");
    return new Float32Array(this.#engine.bytes(this.#room.at, size).slice().buffer);
  }

  /** Makes the model's image of a frame. */
  #take(frame) {
    const [rows, columns] = this.inputShape;
    const isBare = ArrayBuffer.isView(frame);
    const pixels = isBare
      ? { data: frame, width: columns, height: rows }
      : frame?.data
        ? frame
        : drawn(frame ?? {});
    const { data, width, height } = pixels;
    const channels = data.length / (width * height);
    const isBytes = data instanceof Uint8Array || data instanceof Uint8ClampedArray;
    if (isBytes && isBare && data.length === this.#imageBytes)
      return void this.#engine.put(data, this.#image);
    if (!isBytes || isBare || ![1, 3, 4].includes(channels)) {
      const shape = this.inputShape.join(" x ");
      throw new TypeError(`a frame is {data, width, height} with 1, 3 or 4 bytes a pixel, or ${shape} bytes`);
    }
    const status = this.#c.bf_web_fit(this.#engine.put(data), width, height, channels, this.#image);
    this.#engine.check(status, `fit a frame of ${width} x ${height}`);
  }
}

export function softmax(logits) {
  const top = logits.reduce((most, logit) => Math.max(most, logit));
  const odds = logits.map((logit) => Math.exp(logit - top));
  const total = odds.reduce((sum, each) => sum + each);
  return odds.map((each) => each / total);
}

export async function measureDevice(seconds, name) {
  const [engine, plan] = await Promise.all([Engine.start(), read(beside("probe-plan.bin"))]);
  const options = [Math.max(1, 1000 * seconds), engine.put(nulTerminated(name))];
  if (engine.c.bf_web_probe(engine.keep(plan), plan.length / 2, ...options)) {
    throw new Error(`cannot measure this device: ${engine.printed.at(-1) ?? "there is too little memory"}`);
  }
  return engine.printed.join("");
}
