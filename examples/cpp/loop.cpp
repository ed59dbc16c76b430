// A camera's loop: a driver's bytes in, exposure and white balance from the statistics, Y4M out.
//
//   loop camera.onnx clip.raw clip.y4m [gains=2,1,1.6] [exposure=0.5] [any other control]
//   loop camera.onnx - live.y4m
//
// The graph is from `isp export --camera nv12`. With -, frames come on standard input, and after
// each one a line on standard output asks the sensor for seconds and an analogue gain, and states
// the next white balance. `gains` fixes that.

#include <fstream>
#include <iostream>

#include "camera.hpp"

namespace fs = std::filesystem;

// The sensor's: where it starts, its limits, and how many frames it takes to obey.
constexpr isp::Exposure kFirst{0.001, 1}, kLeast{0.0001, 1}, kMost{1.0 / 30, 16};
constexpr int kDelay = 2;

// Y4M keeps the two chroma planes apart.
void WriteFrame(std::ostream& video, const uint8_t* nv12, size_t pixels) {
  std::string planes(nv12, nv12 + pixels);
  for (size_t first : {pixels, pixels + 1})
    for (size_t i = first; i < pixels * 3 / 2; i += 2) planes += static_cast<char>(nv12[i]);
  video << "FRAME\n" << planes << std::flush;
}

int main(int argc, char** argv) try {
  // The extension keeps swapped arguments from overwriting the dumps.
  if (argc < 4 || fs::path(argv[3]).extension() != ".y4m")
    throw std::invalid_argument("Usage: loop GRAPH.onnx DUMPS|- OUT.y4m [CONTROL=NUMBERS]...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "loop");
  isp::Camera camera(environment, argv[1]);
  if (camera.pixel_format != "nv12") throw std::invalid_argument("Export it with --camera nv12.");
  bool balances = true;
  for (const std::string setting : std::vector<const char*>(argv + 4, argv + argc)) {
    const auto name = setting.substr(0, setting.find('='));
    camera.Set(name, isp::ParseNumbers(name == setting ? "" : setting.substr(name.size() + 1)));
    balances &= name != "gains";
  }

  const std::string source = argv[2];
  const bool live = source == "-";
  std::ifstream file(live ? "" : source, std::ios::binary);
  if (!live && (!file || !fs::file_size(source) || fs::file_size(source) % camera.FrameBytes()))
    throw std::invalid_argument(source + " is no readable file of whole frames, each of " +
                                std::to_string(camera.FrameBytes()) +
                                " bytes. Export the graph for its size, format and stride.");
  if (!live && fs::exists(argv[3]) && fs::equivalent(source, argv[3]))
    throw std::invalid_argument(source + " is both the input and the output. Name another.");
  std::istream& input = live ? std::cin : file;
  std::ofstream video(argv[3], std::ios::binary);
  video << "YUV4MPEG2 W" << camera.width << " H" << camera.height
        << " F30:1 Ip A1:1 C420jpeg XCOLORRANGE=LIMITED\n";

  isp::AutoExposure control(kFirst, kLeast, kMost, kDelay);
  const isp::Floats noise = camera.Get("noise");  // at an analogue gain of 1
  std::vector<uint8_t> buffer(camera.FrameBytes());
  while (input.read(reinterpret_cast<char*>(buffer.data()), buffer.size()).gcount()) {
    const auto gain = static_cast<float>(control.Current().analogue_gain);
    camera.Set("noise", {noise[0] * gain, noise[1] * gain});
    const isp::Frame frame = camera.Process(buffer.data(), input.gcount());
    WriteFrame(video, frame.pixels, static_cast<size_t>(camera.width) * camera.height);
    if (!video) throw std::runtime_error(std::string(argv[3]) + " can't be written.");

    if (balances && frame.estimated_gains) camera.Set("gains", isp::Balanced(camera.Get("gains"), frame));
    if (live) {
      const auto [seconds, analogue_gain] = control.Update(frame);
      std::cout << seconds << ' ' << analogue_gain;
      for (const float each : camera.Get("gains")) std::cout << ' ' << each;
      std::cout << std::endl;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
