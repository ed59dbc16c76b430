// Uses the page in a headless Chromium as a person would, and saves what its canvas shows.
//
//   node drive.js URL CHROMIUM GRAPH DUMPS PROVIDER OUT.png

import assert from "node:assert";
import { readFileSync, writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [url, executablePath, graph, dumps, provider, output] = process.argv.slice(2);
// SwiftShader is a GPU in software, so WebGPU is tested on any machine.
const gpu = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-accelerated-2d-canvas"];
const args = provider === "webgpu" ? gpu : ["--disable-gpu"];
const browser = await chromium.launch({ executablePath, args, timeout: 0 });
const page = await browser.newPage();
page.setDefaultTimeout(600_000);
page.on("pageerror", assert.fail);

async function drop(name, bytes) {
  await page.evaluate(async ([name, base64]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([await (await fetch(`data:;base64,${base64}`)).blob()], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, [name, bytes.toString("base64")]);
  return page.locator("#status:not([data-state=busy])").textContent();
}

/** What the class says to an app's mistakes. */
function refusals(base64) {
  return import("./camera.js").then(async ({ Camera }) => {
    const camera = await Camera.load(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)));
    const frame = new Uint8Array(camera.frameBytes);
    const mistakes = [[frame.subarray(1)], [frame, { exposure: NaN }], [frame, { gains: [1, 1e39, 1] }]];
    return Promise.all(mistakes.map((given) => camera.process(...given).catch(String)));
  });
}

try {
  await page.goto(url);
  assert.match(await drop("camera.onnx", readFileSync(graph)), /Now drop dumps/);
  assert.match(await drop("short.raw", Buffer.alloc(10)), /short.raw does not hold whole frames/);
  // No provider sees a refused frame, and a second session is slow to open in SwiftShader.
  if (provider === "wasm") {
    const said = await page.evaluate(refusals, readFileSync(graph).toString("base64"));
    [/this buffer has/, /exposure takes 1 finite/, /gains takes 3 finite/].forEach((expected, i) =>
      assert.match(said[i], expected),
    );
  }

  await page.evaluate((values) => {
    for (const [id, value] of Object.entries(values)) {
      const slider = Object.assign(document.getElementById(id), { value });
      slider.dispatchEvent(new Event("input", { bubbles: true }));
    }
  }, { exposure: 0.75, red: 2, blue: 1.8 });
  const outcome = await drop("clip.raw", readFileSync(dumps));
  assert.match(outcome, new RegExp(`Frame (\\d+) of \\1 took .* on ${provider}`));
  const png = await page.locator("#picture").evaluate((canvas) => canvas.toDataURL());
  writeFileSync(output, png.split(",")[1], "base64");

  await page.locator("#automatic").check();
  await page.locator("#status[data-state=done]").waitFor();
  assert.notEqual(await page.locator("#blue").inputValue(), "1.8");
  await page.screenshot({ path: output.replace(/\.png$/, "-page.png") });
} finally {
  await browser.close();
}
