// Plays dropped dumps through a Camera, with the white balance from its statistics or the sliders.

import { Camera } from "./camera.js";

const [files, controls, automatic, exposure, red, blue, play, status, picture] =
  ["files", "controls", "automatic", "exposure", "red", "blue", "play", "status", "picture"]
    .map((id) => document.getElementById(id));

const FRAME_MS = 1000 / 30;
const BALANCING_SPEED = 0.5;

let camera, dumps = [];
let work = Promise.resolve();
let latest = 0;

function report(state, text) {
  status.dataset.state = state;
  status.textContent = text;
}

/** A session runs one frame at a time, so requests queue, and a new one ends the clip in play. */
function request(prepare) {
  const number = ++latest;
  report("busy", "Starting…");
  work = work
    .then(prepare)
    .then(() => number === latest && playClip(number))
    .catch((error) => report("failed", error.message));
}

async function open(chosen) {
  const graph = chosen.find(({ name }) => name.toLowerCase().endsWith(".onnx"));
  const others = chosen.filter((file) => file !== graph);
  if (others.length) dumps = others.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  if (!graph) return;
  const loaded = await Camera.load(new Uint8Array(await graph.arrayBuffer())).catch((error) => {
    throw new Error(`${graph.name}: ${error.message}. Drop a file from isp export --camera.`);
  });
  await camera?.release();
  camera = loaded;
  const { gains = [1, 1, 1], exposure: stops = 0 } = camera.defaults;
  [red.value, blue.value, exposure.value] = [gains[0] / gains[1], gains[2] / gains[1], stops];
  controls.disabled = false;
  showValues();
}

/** A dump holds one frame or several. */
function framesOf(dump) {
  const size = camera.frameBytes;
  if (!dump.size || dump.size % size) {
    throw new Error(
      `${dump.name} does not hold whole frames of ${size} bytes. ` +
        "Export the graph for its size, format and stride.",
    );
  }
  return Array.from({ length: dump.size / size }, (_, i) => dump.slice(i * size, (i + 1) * size));
}

async function playClip(number) {
  if (!camera || !dumps.length) return report("waiting", `Now drop ${camera ? "dumps" : "the graph"}.`);
  const frames = dumps.flatMap(framesOf);
  Object.assign(picture, { width: camera.width, height: camera.height, hidden: false });
  camera.forget();
  for (const [index, frame] of frames.entries()) {
    const started = performance.now();
    await show(new Uint8Array(await frame.arrayBuffer()));
    const took = performance.now() - started;
    if (number !== latest) return;
    report(
      index + 1 < frames.length ? "busy" : "done",
      `Frame ${index + 1} of ${frames.length} took ${took.toFixed(0)} ms on ${camera.provider}.`,
    );
    await new Promise((resume) => setTimeout(resume, FRAME_MS - took));
  }
}

async function show(bytes) {
  const set = { exposure: exposure.valueAsNumber, gains: [red.valueAsNumber, 1, blue.valueAsNumber] };
  const offered = Object.entries(set).filter(([name]) => name in camera.defaults);
  const results = await camera.process(bytes, Object.fromEntries(offered));
  const frame = camera.videoFrame(results.pixels);
  picture.getContext("2d").drawImage(frame, 0, 0);
  frame.close();
  if (automatic.checked && results.estimated_gains) {
    const estimate = results.estimated_gains.data;
    for (const [slider, gain] of [[red, estimate[0]], [blue, estimate[2]]]) {
      slider.valueAsNumber *= (gain / estimate[1] / slider.valueAsNumber) ** BALANCING_SPEED;
    }
    showValues();
  }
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
controls.addEventListener("input", ({ target }) => {
  if (target === red || target === blue) automatic.checked = false;
  showValues();
});
controls.addEventListener("change", () => status.dataset.state === "busy" || request());
play.addEventListener("click", () => request());
