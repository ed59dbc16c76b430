// A camera from a graph of `isp export --camera`, on ONNX Runtime alone, with its two loops.

#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <numeric>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace isp {

using Floats = std::vector<float>;

// From numbers between commas, spaces or brackets.
inline Floats ParseNumbers(std::string text) {
  std::replace_if(text.begin(), text.end(), [](char c) { return c == ',' || c == '[' || c == ']'; }, ' ');
  std::istringstream words(text);
  Floats numbers;
  for (std::string word; words >> word;) {
    float number;
    if (std::istringstream digits(word); !(digits >> number) || !digits.eof())
      throw std::invalid_argument("'" + word + "' is not a finite number.");
    numbers.push_back(number);
  }
  return numbers;
}

// These point into the camera, and hold until its next frame.
struct Frame {
  const uint8_t* pixels;
  const float* histogram;        // 3 x 256
  const float* means;            // 12 x 16 x 3
  const float* estimated_gains;  // 3
};

class Camera {
 public:
  Camera(const Ort::Env& environment, const std::filesystem::path& graph,
         const Ort::SessionOptions& options = {})
      : session_(environment, graph.c_str(), options) {
    Ort::AllocatorWithDefaultOptions allocator;
    for (size_t i = 0; i < session_.GetInputCount(); ++i) {
      const std::string name = session_.GetInputNameAllocated(i, allocator).get();
      const auto type = session_.GetInputTypeInfo(i);
      const auto tensor = type.GetTensorTypeAndShapeInfo();
      if (name != "raw") {
        inputs_[name] = {tensor.GetShape(), Floats(tensor.GetElementCount())};
      } else if (tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8) {
        raw_shape_ = tensor.GetShape();
      }
    }
    if (raw_shape_.empty())
      throw std::invalid_argument(graph.string() + " is no camera. Use isp export --camera.");
    if (Stated("version") != "1")
      throw std::invalid_argument(graph.string() + " is from a later release. Update this header.");
    for (size_t i = 0; i < session_.GetOutputCount(); ++i)
      output_names_.push_back(session_.GetOutputNameAllocated(i, allocator).get());

    // The defaults are a JSON object of numbers and arrays, so each runs up to the next quote.
    std::istringstream defaults(std::regex_replace(Stated("defaults"), std::regex("[{}:]"), ""));
    std::string name, numbers;
    std::getline(defaults, numbers, '"');
    while (std::getline(defaults, name, '"') && std::getline(defaults, numbers, '"'))
      Set(name, ParseNumbers(numbers));
    const Floats picture = ParseNumbers(Stated("picture"));
    height = static_cast<int>(picture.at(0));
    width = static_cast<int>(picture.at(1));
    pixel_format = Stated("pixels");
  }

  int width, height;         // of the picture
  std::string pixel_format;  // rgb or nv12

  size_t FrameBytes() const { return raw_shape_[0] * raw_shape_[1]; }

  const Floats& Get(const std::string& control) { return Find(control).values; }

  // It holds until it is set again.
  void Set(const std::string& control, const Floats& values) {
    Floats& held = Find(control).values;
    if (values.size() != held.size())
      throw std::invalid_argument(control + " takes " + std::to_string(held.size()) + " numbers.");
    for (const float value : values) {
      if (!std::isfinite(value)) throw std::invalid_argument(control + " takes finite numbers.");
      if ((control == "gains" && value <= 0) || (control == "noise" && value < 0))
        throw std::invalid_argument(control + " takes positive numbers.");
    }
    held = values;
  }

  Frame Process(const uint8_t* bytes, size_t length) {
    if (length != FrameBytes())
      throw std::invalid_argument(
          "A frame is " + std::to_string(raw_shape_[0]) + " rows of " + std::to_string(raw_shape_[1]) +
          " bytes, and this buffer has " + std::to_string(length) +
          ". Export the graph for its size, format and stride.");
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    std::vector<const char*> given{"raw"}, wanted;
    std::vector<Ort::Value> tensors;
    tensors.push_back(Ort::Value::CreateTensor(memory, const_cast<uint8_t*>(bytes), length,
                                               raw_shape_.data(), raw_shape_.size()));
    for (auto& [name, input] : inputs_) {
      given.push_back(name.c_str());
      tensors.push_back(Ort::Value::CreateTensor(memory, input.values.data(), input.values.size(),
                                                 input.shape.data(), input.shape.size()));
    }
    for (const auto& name : output_names_) wanted.push_back(name.c_str());
    results_ = session_.Run({}, given.data(), tensors.data(), given.size(), wanted.data(), wanted.size());

    // What the graph remembers comes out as next_NAME, and goes back in as NAME.
    for (auto& [name, input] : inputs_) {
      if (const auto* next = Result<float>("next_" + name))
        std::copy_n(next, input.values.size(), input.values.begin());
    }
    return {Result<uint8_t>("pixels"), Result<float>("histogram"), Result<float>("means"),
            Result<float>("estimated_gains")};
  }

 private:
  struct Input {
    std::vector<int64_t> shape;
    Floats values;
  };

  Input& Find(const std::string& control) {
    if (const auto found = inputs_.find(control); found != inputs_.end()) return found->second;
    std::string names;
    for (const auto& input : inputs_) names += " " + input.first;
    throw std::invalid_argument("There is no control '" + control + "'. This graph has:" + names);
  }

  std::string Stated(const std::string& key) const {
    Ort::AllocatorWithDefaultOptions allocator;
    const auto text = session_.GetModelMetadata().LookupCustomMetadataMapAllocated(
        ("isp_sdk." + key).c_str(), allocator);
    return text ? text.get() : "";
  }

  template <typename Number>
  const Number* Result(const std::string& name) const {
    const size_t place = std::find(output_names_.begin(), output_names_.end(), name) - output_names_.begin();
    return place < results_.size() ? results_[place].GetTensorData<Number>() : nullptr;
  }

  Ort::Session session_;
  std::vector<int64_t> raw_shape_;
  std::map<std::string, Input> inputs_;
  std::vector<std::string> output_names_;
  std::vector<Ort::Value> results_;
};

// The next frame's gains: a part of the way to the estimate, so that colours do not jump.
inline Floats Balanced(Floats gains, const Frame& frame, float speed = 0.5f) {
  for (int color = 0; color < 3; ++color)
    gains[color] *= std::pow(frame.estimated_gains[color] / gains[color], speed);
  return gains;
}

struct Exposure {
  double seconds, analogue_gain;
};

// Chooses exposures for a sensor that obeys `delay` frames late. Time is used up before gain.
class AutoExposure {
 public:
  AutoExposure(Exposure first, Exposure least, Exposure most, int delay)
      : least_(least), most_(most), pending_(delay + 1, first) {}

  // What the next frame to arrive was exposed with.
  Exposure Current() const { return pending_.front(); }

  // Call it once for each frame, and ask the sensor for the result.
  Exposure Update(const Frame& frame) {
    const double wanted = Current().seconds * Current().analogue_gain * Shortfall(frame);
    Exposure next = pending_.back();
    if (std::abs(std::log2(wanted / (next.seconds * next.analogue_gain))) > kToleratedStops) {
      next.seconds = std::clamp(wanted / least_.analogue_gain, least_.seconds, most_.seconds);
      next.analogue_gain = std::clamp(wanted / next.seconds, least_.analogue_gain, most_.analogue_gain);
    }
    pending_.pop_front();
    pending_.push_back(next);
    return next;
  }

 private:
  static constexpr double kGrey = 0.16, kToleratedStops = 0.05, kStopsPastWhite = 3;

  // By what factor the frame's exposure was too small.
  static double Shortfall(const Frame& frame) {
    double sum = 0, weights = 0;
    for (int cell = 0; cell < 12 * 16; ++cell) {
      const double down = (cell / 16 + 0.5) / 12 - 0.5, across = (cell % 16 + 0.5) / 16 - 0.5;
      const double weight = std::exp(-(down * down + across * across) / (2 * 0.3 * 0.3));
      // Square roots weigh shadows and highlights about as the eye does.
      sum += weight * std::sqrt(std::max(frame.means[3 * cell + 1], 1e-4f));
      weights += weight;
    }
    // Clipped light is brighter than it reads. Guessing high is quick, as a dark frame is exact.
    const float* green = frame.histogram + 256;
    const double clipped = std::accumulate(green + 251, green + 256, 0.0);
    return kGrey / std::pow(sum / weights, 2) / std::exp2(kStopsPastWhite * clipped);
  }

  Exposure least_, most_;
  std::deque<Exposure> pending_;
};

}  // namespace isp
