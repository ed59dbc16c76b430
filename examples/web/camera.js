// Runs a graph from `isp export --pipeline` on onnxruntime-web.

const CONTROL_SHAPES = { gains: [3], matrix: [3, 3], exposure: [], noise: [2] };

// The fields of onnx.proto that the graph uses. Those that pass through unread are bytes.
const schema = protobuf.parse(`
  syntax = "proto2";
  message Entry { optional string key = 1; optional string value = 2; }
  message Tensor { optional string name = 8; }
  message Graph {
    repeated bytes node = 1; optional string name = 2; repeated bytes initializer = 5;
    repeated bytes input = 11; repeated bytes output = 12; repeated bytes valueInfo = 13;
  }
  message Model {
    optional int32 irVersion = 1; optional Graph graph = 7; repeated bytes opsetImport = 8;
    repeated Entry metadata = 14;
  }`).root;
const [Model, Tensor] = ["Model", "Tensor"].map((name) => schema.lookupType(name));

export class Camera {
  /** From the bytes of an .onnx file. */
  static async load(bytes) {
    const model = Model.decode(bytes);
    const stated = Object.fromEntries(model.metadata.map(({ key, value }) => [key, value]));
    if (!stated["isp_sdk.frame"]) throw new Error("not a camera's graph");
    // onnxruntime-web refuses a value for an input that has a default, so the defaults are taken
    // out, and `develop` gives every control.
    model.graph.initializer = model.graph.initializer.filter(
      (tensor) => !Object.hasOwn(CONTROL_SHAPES, Tensor.decode(tensor).name),
    );
    return new Camera(await ort.InferenceSession.create(Model.encode(model).finish()), stated);
  }

  constructor(session, stated) {
    const numbers = (name) => stated[`isp_sdk.${name}`].split(" ").map(Number);
    this.session = session;
    this.defaults = JSON.parse(stated["isp_sdk.defaults"]);
    for (const name of ["frame", "picture", "tile", "tops", "lefts"]) this[name] = numbers(name);
    [this.halo] = numbers("halo");
    [this.reduction] = numbers("reduction");
  }

  /** From a Uint16Array of codes to an ImageData. A control is an array of numbers. */
  async develop(codes, controls) {
    const inputs = {};
    for (const [name, values] of Object.entries(this.defaults)) {
      inputs[name] = new ort.Tensor("float32", controls[name] ?? values, CONTROL_SHAPES[name]);
    }
    const image = new ImageData(this.picture[1], this.picture[0]);
    for (const top of this.tops) {
      for (const left of this.lefts) {
        inputs.raw = this.#cut(codes, top, left);
        if (this.session.inputNames.includes("origin")) {
          inputs.origin = new ort.Tensor("float32", [top, left], [2]);
        }
        this.#paste(image, (await this.session.run(inputs)).pixels, top, left);
        await new Promise((resume) => setTimeout(resume)); // lets the page answer between tiles
      }
    }
    return image;
  }

  #cut(codes, top, left) {
    const [height, width] = this.tile;
    const raw = new Uint16Array(height * width);
    for (let y = 0; y < height; y++) {
      const start = (top + y) * this.frame[1] + left;
      raw.set(codes.subarray(start, start + width), y * width);
    }
    return new ort.Tensor("uint16", raw, this.tile);
  }

  /** The near halo is skipped. The far one is overwritten by the next tile. */
  #paste(image, { data, dims: [height, width] }, top, left) {
    const [down, across, halo] = [top, left, this.halo].map((n) => n / this.reduction);
    for (let y = top ? halo : 0; y < height; y++) {
      for (let x = left ? halo : 0; x < width; x++) {
        const from = 3 * (y * width + x);
        const to = 4 * ((down + y) * image.width + across + x);
        for (let colour = 0; colour < 3; colour++) image.data[to + colour] = data[from + colour];
        image.data[to + 3] = 255;
      }
    }
  }
}
