/** Rows of grey, RGB or RGBA pixels, of any size. `ImageData` is one. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
}
/** Bare bytes must have the model's `inputShape`. All else is fitted as the model's photos were. */
export type Frame = Pixels | Uint8Array | CanvasImageSource;
/** A file's bytes, or where it is: an address, or in node a path. */
export type Source = string | URL | ArrayBuffer | ArrayBufferView | Blob;

/** One object's stay in front of the camera, from its first step to its last. */
export interface Visit {
  first: number;
  last: number;
  label: string;
  confidence: number;
}

export interface Options {
  /** How to adapt; "source" does not. By default "prior-norm". */
  method?: string;
  /** How many lessons to have room for. By default 256. */
  lessons?: number;
  /** Resume this state, with the method and settings that it was saved under. */
  state?: Source;
}

/** A model that predicts, adapts and is taught. There is nothing to close. A call that fails throws an Error. */
export class Runtime {
  private constructor();
  /** By default the model.bfm beside this module. */
  static open(model?: Source, options?: Options): Promise<Runtime>;

  /** Height, width and channels. */
  readonly inputShape: [number, number, number];
  readonly fit: "whole" | "crop";
  /** What ties states and reports to this model. */
  readonly fingerprint: number;
  /** One for each logit. It grows when a new class is taught. */
  readonly labels: string[];
  /** False if the last step saw an empty scene or an object of no known class. */
  readonly recognised: boolean;
  /** The visit that the last `step` or `endVisit` ended, if any. */
  readonly finishedVisit: Visit | null;
  /** The latest frame as the model saw it, in `inputShape`. */
  readonly image: Uint8Array;
  /** Each lesson's label, the oldest first. */
  readonly lessons: (string | null)[];
  readonly lessonCapacity: number;

  /** The frame's logits. The model then adapts to it. */
  step(frame: Frame): Float32Array;
  /** The frame's logits, with no change of state. */
  predict(frame: Frame): Float32Array;
  /** For the end of a video: ends the present visit at once. */
  endVisit(): void;
  /** A visit has at least so many recognised frames, and a gap of so many others ends it. At first 3 and 8. */
  timeVisits(leastFrames: number, gap: number): void;
  /** The frame shows a known class, a new one, or with null nothing. The frame itself is not kept. */
  teach(frame: Frame, label: string | null): void;
  undoLesson(): void;
  /** Drops the lessons of a class, or with null those of the empty scene. */
  forget(label: string | null): void;
  /** Forgets all that was learned, and the lessons too. */
  reset(): void;

  /** A .bfstate file, as Python and C read it. */
  stateBytes(): Uint8Array;
  /** A state that is refused changes nothing. */
  loadState(state: ArrayBuffer | ArrayBufferView): void;
  /** Whether the answer is `label`, which reports count. Pick frames at random. Nothing is learned. */
  spotCheck(frame: Frame, label: string): boolean;
  /** A .bfr file for `bitfleet status` and `bitfleet reflux`. It holds no image. */
  reportBytes(device?: string): Uint8Array;
}

/** Shares that add up to 1. */
export function softmax(logits: Float32Array): Float32Array;

/** Times networks for about so long, without yielding. `search` and `simulate` take the text as a profile. */
export function measureDevice(seconds: number, name: string): Promise<string>;
