// Runs a graph from `isp export --camera` on onnxruntime-web.

// That runtime does not show a model's metadata, so this one field of onnx.proto is read here.
const Model = protobuf.parse(`
  syntax = "proto2";
  message Entry { optional string key = 1; optional string value = 2; }
  message Model { repeated Entry metadata = 14; }`).root.lookupType("Model");

const COLORS = { primaries: "bt709", transfer: "iec61966-2-1", matrix: "bt709", fullRange: false };
const product = (shape) => shape.reduce((count, side) => count * side, 1);

export class Camera {
  #session;
  #shapes;
  #remembered = {};

  /** From the bytes of an .onnx file. One for an accelerator runs on WebGPU where there is one. */
  static async load(bytes) {
    const entries = Model.decode(bytes).metadata;
    const stated = Object.fromEntries(entries.map(({ key, value }) => [key.split(".")[1], value]));
    if (stated.version !== "1") throw new Error("not a graph of this release");
    const hasGpu = stated.target === "accelerator" && (await navigator.gpu?.requestAdapter());
    const provider = hasGpu ? "webgpu" : "wasm";
    const options = { executionProviders: [provider], logSeverityLevel: 3 };
    return new Camera(await ort.InferenceSession.create(bytes, options), stated, provider);
  }

  constructor(session, stated, provider) {
    const inputs = session.inputMetadata;
    if (inputs.find(({ name }) => name === "raw").type !== "uint8") throw new Error("not a camera");
    this.#session = session;
    this.#shapes = Object.fromEntries(inputs.map(({ name, shape }) => [name, shape]));
    this.provider = provider;
    this.defaults = JSON.parse(stated.defaults);
    this.pixelFormat = stated.pixels;
    [this.height, this.width] = stated.picture.split(" ").map(Number);
    this.frameBytes = product(this.#shapes.raw);
  }

  /** From a Uint8Array to the graph's outputs. A control is a number or an array of them. */
  async process(bytes, controls = {}) {
    if (bytes.length !== this.frameBytes) {
      const [rows, stride] = this.#shapes.raw;
      throw new Error(
        `A frame is ${rows} rows of ${stride} bytes, and this buffer has ${bytes.length}. ` +
          "Export the graph for its size, format and stride.",
      );
    }
    const inputs = { raw: new ort.Tensor("uint8", bytes, this.#shapes.raw) };
    for (const [name, value] of Object.entries({ ...this.defaults, ...controls })) {
      inputs[name] = this.#control(name, [value].flat(2));
    }
    for (const [name, shape] of Object.entries(this.#shapes)) {
      inputs[name] ??=
        this.#remembered[`next_${name}`] ?? new ort.Tensor(new Float32Array(product(shape)), shape);
    }
    return (this.#remembered = await this.#session.run(inputs));
  }

  /** For a new clip. */
  forget() {
    this.#remembered = {};
  }

  /** What a canvas draws and an encoder takes. Close it afterwards. */
  videoFrame({ data }) {
    const size = { codedWidth: this.width, codedHeight: this.height, timestamp: 0 };
    if (this.pixelFormat === "nv12") {
      return new VideoFrame(data, { format: "NV12", colorSpace: COLORS, ...size });
    }
    const padded = new Uint8Array((data.length / 3) * 4).fill(255); // Chromium draws X as alpha
    for (let i = 0; i < data.length; i++) padded[i + Math.floor(i / 3)] = data[i];
    return new VideoFrame(padded, { format: "RGBX", ...size });
  }

  release() {
    return this.#session.release();
  }

  #control(name, numbers) {
    if (!Object.hasOwn(this.defaults, name)) {
      throw new Error(`There is no control '${name}'. This graph has: ${Object.keys(this.defaults)}`);
    }
    const count = product(this.#shapes[name]);
    const values = Float32Array.from(numbers, (each) => (typeof each === "number" ? each : NaN));
    if (values.length !== count || !values.every(Number.isFinite)) {
      throw new Error(`${name} takes ${count} finite number${count > 1 ? "s" : ""}.`);
    }
    const least = Math.min(...values);
    if ((name === "gains" && least <= 0) || (name === "noise" && least < 0)) {
      throw new Error(`${name} takes positive numbers.`);
    }
    return new ort.Tensor(values, this.#shapes[name]);
  }
}
