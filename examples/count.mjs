// Names each thing that passes a camera. The first frames must show the empty scene.
//
// Usage: node count.mjs FOLDER WIDTH HEIGHT < frames.rgb, where `bitfleet export --format web` wrote FOLDER.
// In a browser, import "./bitfleet.js" and give `step` and `teach` a <video> element.
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const EMPTY_FRAMES = 5;

const { Runtime } = await import(pathToFileURL(`${process.argv[2]}/bitfleet.js`));
const runtime = await Runtime.open();
const [width, height] = process.argv.slice(3).map(Number);
const [pixels, size] = [await buffer(process.stdin), width * height * 3];
for (let number = 0; (number + 1) * size <= pixels.length; number++) {
  const frame = { data: pixels.subarray(number * size, (number + 1) * size), width, height };
  if (number < EMPTY_FRAMES) runtime.teach(frame, null); // a label such as "mug" would teach a class
  runtime.step(frame); // predicts, then adapts
  const visit = runtime.finishedVisit;
  if (visit) console.log(`frames ${visit.first} to ${visit.last}: ${visit.label}`);
}
