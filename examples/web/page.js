// Connects dropped files and the sliders to a Camera.

import { Camera } from "./camera.js";

const [files, controls, exposure, red, blue, status, picture] =
  ["files", "controls", "exposure", "red", "blue", "status", "picture"]
    .map((id) => document.getElementById(id));

let camera, dump;
let work = Promise.resolve();
let latest = 0;

function report(state, text) {
  status.dataset.state = state;
  status.textContent = text;
}

/** A session runs one frame at a time, so requests queue, and only the latest is developed. */
function request(prepare) {
  const number = ++latest;
  report("busy", "Developing…");
  work = work
    .then(prepare)
    .then(() => number === latest && develop(number))
    .catch((error) => report("failed", error.message));
}

async function open(chosen) {
  for (const file of chosen) {
    if (!file.name.toLowerCase().endsWith(".onnx")) {
      dump = file;
      continue;
    }
    const loaded = await Camera.load(new Uint8Array(await file.arrayBuffer())).catch((error) => {
      throw new Error(`${file.name}: ${error.message}. Drop a file from isp export --pipeline.`);
    });
    await camera?.session.release();
    camera = loaded;
    const { gains = [1, 1, 1], exposure: stops = [0] } = camera.defaults;
    red.value = gains[0] / gains[1];
    blue.value = gains[2] / gains[1];
    exposure.value = stops[0];
    controls.disabled = false;
    showValues();
  }
}

async function develop(number) {
  if (!camera || !dump) return report("waiting", `Now drop ${camera ? "a dump" : "the graph"}.`);
  const [height, width] = camera.frame;
  if (dump.size !== 2 * height * width) {
    throw new Error(
      `${dump.name}: the graph takes ${width}x${height} 16-bit codes. Export it for this dump.`,
    );
  }
  const started = performance.now();
  const image = await camera.develop(new Uint16Array(await dump.arrayBuffer()), {
    exposure: [exposure.valueAsNumber],
    gains: [red.valueAsNumber, 1, blue.valueAsNumber],
  });
  Object.assign(picture, { width: image.width, height: image.height, hidden: false });
  picture.getContext("2d").putImageData(image, 0, 0);
  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  if (number === latest) report("done", `${dump.name} took ${seconds} s.`);
}

function showValues() {
  for (const slider of [exposure, red, blue]) {
    slider.nextElementSibling.value = slider.valueAsNumber.toFixed(2);
  }
}

function take(list) {
  const chosen = [...list]; // a drop's list is emptied when its event ends
  request(() => open(chosen));
}

files.addEventListener("change", () => take(files.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
});
controls.addEventListener("input", showValues);
controls.addEventListener("change", () => request());
