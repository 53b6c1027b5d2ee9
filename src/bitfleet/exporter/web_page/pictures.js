// Where frames come from: a camera, a video or photos.
import { $, onFiles, reporting } from "./controls.js";

const FRAME_INTERVAL_MS = 50;
const LEAST_KEPT_SIDE = 480; // the browser shrinks larger pictures to this, and the library does the rest
const CAMERA_PROBLEMS = {
  NotAllowedError: "The camera was refused. Allow it in this page's settings, and try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera is in use by another program, or switched off.",
};
const INSTEAD = "You can choose photos or a video instead.";

export class Pictures {
  /** The latest frame, or null while there is none. */
  frame = null;
  isPhoto = false;
  #video = $("video");
  #canvas = $("photo");
  #photos = [];
  #turn = 0; // tells a picture that was slow to open that another has been asked for
  #onFrame;
  #onEnd;

  /** `onEnd` follows the last frame of a camera, a video or a photo. */
  constructor(onFrame, onEnd) {
    this.#onFrame = onFrame;
    this.#onEnd = this.#video.onended = onEnd;
    $("camera").onclick = () => this.openCamera();
    $("next-photo").onclick = () => this.#showPhoto((this.photoNumber + 1) % this.#photos.length);
    onFiles($("choose"), $("pictures"), (files) => this.#openFiles(files));
    this.#video.onerror = () => this.#stop("This browser cannot play that video.");
    this.#follow();
  }

  get isMoving() {
    return !this.#video.paused;
  }

  /** The rear camera, or the one after that which is open. */
  async openCamera() {
    const present = this.#video.srcObject?.getVideoTracks()[0].getSettings().deviceId;
    const turn = this.#stop("Waiting for the camera…");
    if (!navigator.mediaDevices) return this.#stop(`A camera needs an https:// address. ${INSTEAD}`);
    const cameras = async () => (await navigator.mediaDevices.enumerateDevices()).filter(isCamera);
    try {
      const ids = (await cameras()).map((camera) => camera.deviceId);
      const next = ids[(ids.indexOf(present) + 1) % ids.length];
      const which = present ? { deviceId: { exact: next } } : { facingMode: "environment" };
      const stream = await navigator.mediaDevices.getUserMedia({
        video: { width: 640, height: 480, ...which },
      });
      const [track] = stream.getVideoTracks();
      if (turn !== this.#turn) return track.stop();
      track.onended = () => this.#stop("The camera has stopped.");
      this.#video.srcObject = stream;
      $("view").classList.toggle("mirrored", track.getSettings().facingMode === "user");
      Object.assign($("camera"), { textContent: "Switch camera", hidden: (await cameras()).length < 2 });
      await this.#video.play();
    } catch (error) {
      const problem = CAMERA_PROBLEMS[error.name] ?? `The camera did not start (${error.name}).`;
      if (turn === this.#turn) this.#stop(`${problem} ${INSTEAD}`);
    }
  }

  async #openFiles(files) {
    const video = files.find((file) => file.type.startsWith("video/"));
    this.#photos = files;
    if (!video) return this.#showPhoto(0);
    this.#stop("Opening the video…");
    Object.assign(this.#video, { src: URL.createObjectURL(video), controls: true });
    await this.#video.play().catch(() => {}); // `onerror` says why
  }

  async #showPhoto(number) {
    const [file, count, turn] = [this.#photos[number], this.#photos.length, this.#stop("")];
    this.photoNumber = number;
    Object.assign($("next-photo"), { textContent: `${number + 1}/${count} · Next`, hidden: count < 2 });
    const photo = await createImageBitmap(file).catch(() => null);
    if (turn !== this.#turn) return;
    if (!photo) return void ($("notice").textContent = `This browser cannot read ${file.name}.`);
    this.isPhoto = true;
    this.#canvas.hidden = false;
    this.#take(photo, photo.width, photo.height);
  }

  #stop(notice) {
    for (const track of this.#video.srcObject?.getTracks() ?? []) track.stop();
    URL.revokeObjectURL(this.#video.src);
    Object.assign(this.#video, { srcObject: null, controls: false });
    this.#video.removeAttribute("src");
    this.#video.load();
    this.#canvas.hidden = $("next-photo").hidden = true;
    Object.assign(this, { frame: null, isPhoto: false });
    Object.assign($("notice"), { textContent: notice, hidden: false });
    Object.assign($("camera"), { textContent: "Use camera", hidden: false });
    $("view").classList.remove("mirrored");
    this.#onEnd();
    this.#onFrame(null);
    return ++this.#turn;
  }

  #take(picture, fullWidth, fullHeight) {
    const scale = Math.min(1, LEAST_KEPT_SIDE / Math.min(fullWidth, fullHeight));
    const [width, height] = [Math.round(scale * fullWidth), Math.round(scale * fullHeight)];
    const context = Object.assign(this.#canvas, { width, height }).getContext("2d", {
      willReadFrequently: true,
    });
    context.imageSmoothingQuality = "high";
    context.drawImage(picture, 0, 0, width, height);
    this.frame = context.getImageData(0, 0, width, height);
    $("notice").hidden = true;
    this.#onFrame(this.frame);
  }

  /** Takes each new frame of the video, and rests as long as that took, so that a slow phone stays usable. */
  async #follow() {
    const video = this.#video;
    const take = reporting(() => this.#take(video, video.videoWidth, video.videoHeight));
    for (let shown; ;) {
      const start = performance.now();
      if (video.readyState >= video.HAVE_CURRENT_DATA && video.videoWidth && video.currentTime !== shown) {
        shown = video.currentTime;
        await take();
      }
      const spent = performance.now() - start;
      await new Promise((resume) => setTimeout(resume, Math.max(FRAME_INTERVAL_MS - spent, spent)));
      await new Promise(requestAnimationFrame); // which waits while the page is hidden
    }
  }
}

const isCamera = (device) => device.kind === "videoinput";
