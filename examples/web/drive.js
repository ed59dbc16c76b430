// Uses the page in a headless Chromium as a person would, and saves what its canvas shows.
//
//   node drive.js URL CHROMIUM FOLDER

import assert from "node:assert";
import { readFileSync, writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [url, executablePath, folder] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"], timeout: 0 });
const page = await browser.newPage();
page.setDefaultTimeout(600_000);
page.on("pageerror", assert.fail);

async function drop(name, bytes = readFileSync(`${folder}/${name}`)) {
  await page.evaluate(async ([name, base64]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([await (await fetch(`data:;base64,${base64}`)).blob()], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, [name, bytes.toString("base64")]);
}

async function outcome() {
  return page.locator("#status:not([data-state=busy])").textContent();
}

async function save(name) {
  assert.match(await outcome(), /took/);
  const png = await page.locator("#picture").evaluate((canvas) => canvas.toDataURL());
  writeFileSync(`${folder}/${name}`, png.split(",")[1], "base64");
}

try {
  await page.goto(url);
  await drop("camera.onnx");
  await drop("short.raw", Buffer.alloc(10));
  assert.match(await outcome(), /short.raw: the graph takes/);
  await drop("frame.raw");
  await save("web.png");
  // All at once, so that the page develops a single frame for them.
  await page.evaluate((values) => {
    for (const [id, value] of Object.entries(values)) {
      const slider = Object.assign(document.getElementById(id), { value });
      for (const type of ["input", "change"]) slider.dispatchEvent(new Event(type, { bubbles: true }));
    }
  }, { exposure: 0.75, red: 2, blue: 1.8 });
  await save("web-moved.png");
  await page.screenshot({ path: `${folder}/page.png` });
} finally {
  await browser.close();
}
