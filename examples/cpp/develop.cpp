// Develops a dump with a graph from `isp export --pipeline`, on ONNX Runtime alone.
//
//   develop camera.onnx frame.raw frame.ppm [gains=2,1,1.6] [exposure=0.5] [noise=0.005,0.008]
//
// The dump holds one 16-bit code for each pixel, in this machine's byte order, with no padding.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace fs = std::filesystem;
using Shape = std::vector<int64_t>;
using Controls = std::map<std::string, std::vector<float>>;

const std::map<std::string, Shape> kControlShapes = {
    {"gains", {3}}, {"matrix", {3, 3}}, {"exposure", {}}, {"noise", {2}}};

struct Picture {
  int64_t height, width;
  std::vector<uint8_t> rgb;
};

template <typename Number>
std::vector<Number> ParseNumbers(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream stream(text);
  std::vector<Number> numbers{std::istream_iterator<Number>(stream), {}};
  if (!stream.eof()) throw std::runtime_error("'" + text + "' is not a list of numbers.");
  return numbers;
}

// One entry of the graph's metadata.
Shape Stated(const Ort::Session& session, const std::string& name) {
  Ort::AllocatorWithDefaultOptions allocator;
  const auto text = session.GetModelMetadata().LookupCustomMetadataMapAllocated(
      ("isp_sdk." + name).c_str(), allocator);
  if (!text) throw std::runtime_error("Not a camera's graph. Use isp export --pipeline.");
  return ParseNumbers<int64_t>(text.get());
}

Controls ParseControls(const std::vector<std::string>& arguments) {
  Controls controls;
  for (const auto& argument : arguments) {
    const auto name = argument.substr(0, argument.find('='));
    if (!kControlShapes.count(name) || name == argument)
      throw std::runtime_error(argument + ": give gains=, matrix=, exposure= or noise=.");
    const auto& values = controls[name] = ParseNumbers<float>(argument.substr(name.size() + 1));
    size_t count = 1;
    for (const auto side : kControlShapes.at(name)) count *= side;
    if (values.size() != count)
      throw std::runtime_error(argument + ": give " + std::to_string(count) + " numbers.");
  }
  return controls;
}

std::vector<uint16_t> ReadDump(const fs::path& path, const Shape& frame) {
  std::vector<uint16_t> codes(frame[0] * frame[1]);
  const auto bytes = codes.size() * sizeof(uint16_t);
  if (fs::file_size(path) != bytes)
    throw std::runtime_error(path.string() + ": the graph takes " + std::to_string(frame[1]) + "x" +
                             std::to_string(frame[0]) + " 16-bit codes. Export it for this dump.");
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(codes.data()), bytes))
    throw std::runtime_error(path.string() + ": can't be read.");
  return codes;
}

// A graph without tiles states one tile, which is the whole frame.
Picture Develop(Ort::Session& session, const std::vector<uint16_t>& codes, Controls controls) {
  const Shape frame = Stated(session, "frame"), tile = Stated(session, "tile");
  const int64_t halo = Stated(session, "halo")[0], reduction = Stated(session, "reduction")[0];
  const Shape size = Stated(session, "picture");
  Picture picture{size[0], size[1], std::vector<uint8_t>(size[0] * size[1] * 3)};

  std::vector<uint16_t> raw(tile[0] * tile[1]);
  std::array<float, 2> origin{};
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;  // views of the buffers, which each tile fills anew
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto bind = [&](const char* name, auto& buffer, const Shape& shape) {
    names.push_back(name);
    inputs.push_back(
        Ort::Value::CreateTensor(memory, buffer.data(), buffer.size(), shape.data(), shape.size()));
  };
  bind("raw", raw, tile);
  if (tile != frame) bind("origin", origin, {2});
  for (auto& [name, values] : controls) bind(name.c_str(), values, kControlShapes.at(name));

  const char* output = "pixels";
  for (const auto top : Stated(session, "tops")) {
    for (const auto left : Stated(session, "lefts")) {
      origin = {static_cast<float>(top), static_cast<float>(left)};
      for (int64_t y = 0; y < tile[0]; ++y)
        std::copy_n(&codes[(top + y) * frame[1] + left], tile[1], &raw[y * tile[1]]);
      const auto results =
          session.Run(Ort::RunOptions{}, names.data(), inputs.data(), inputs.size(), &output, 1);

      // The near halo is skipped. The far one is overwritten by the next tile.
      const auto* pixels = results[0].GetTensorData<uint8_t>();
      const Shape shape = results[0].GetTensorTypeAndShapeInfo().GetShape();
      const int64_t x = left ? halo / reduction : 0;
      for (int64_t y = top ? halo / reduction : 0; y < shape[0]; ++y) {
        const auto place = (top / reduction + y) * picture.width + left / reduction + x;
        std::copy_n(&pixels[(y * shape[1] + x) * 3], (shape[1] - x) * 3, &picture.rgb[place * 3]);
      }
    }
  }
  return picture;
}

void WritePpm(const fs::path& path, const Picture& picture) {
  std::ofstream file(path, std::ios::binary);
  file << "P6\n" << picture.width << ' ' << picture.height << "\n255\n";
  file.write(reinterpret_cast<const char*>(picture.rgb.data()), picture.rgb.size());
  if (!file.flush()) throw std::runtime_error(path.string() + ": can't be written.");
}

int main(int argc, char** argv) try {
  // The extension keeps swapped arguments from overwriting the dump.
  if (argc < 4 || fs::path(argv[3]).extension() != ".ppm")
    throw std::runtime_error("Usage: develop GRAPH.onnx DUMP OUT.ppm [CONTROL=NUMBERS]...");
  const Controls controls = ParseControls({argv + 4, argv + argc});
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "develop");
  Ort::SessionOptions options;
  options.DisableMemPattern();  // it would set a second buffer aside from the second tile on
  Ort::Session session(environment, fs::path(argv[1]).c_str(), options);
  WritePpm(argv[3], Develop(session, ReadDump(argv[2], Stated(session, "frame")), controls));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
