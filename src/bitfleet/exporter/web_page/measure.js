// A worker that runs the probe, so that the page still answers meanwhile.
import { measureDevice } from "./bitfleet.js";

onmessage = ({ data: seconds }) =>
  measureDevice(seconds, navigator.userAgent).then(
    (profile) => postMessage({ profile }),
    (error) => postMessage({ problem: error.message }),
  );
