#pragma once

// From an image's samples to the numbers that an input stores.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ulna/model.hpp>

#include "base/function_ref.hpp"
#include "base/tensor_info.hpp"
#include "files/image.hpp"

namespace ulna::cli {

/// Real values are `(pixel - mean) / deviation`, for pixels of 0 to 255 at any depth. Each has one
/// number, or one for each channel. With neither, they are the samples as the file stores them.
struct PixelScaling {
  std::vector<double> mean{};
  std::vector<double> deviation{};
  /// Whether the channels, and so the numbers above, go blue, green, red.
  bool bgr = false;
  /// What `--pixels` calls it, if that chose it.
  std::string_view name{};
};

/// One of the choices of `--pixels`, in any case.
std::optional<PixelScaling> named_scaling(const std::string& name);
/// A line for each choice, with its meaning.
std::string scaling_choices();

/// The scaling of one image for one input. Throws where nothing says what it should be.
class Scaler {
 public:
  /// `metadata` is called only if the answer depends on it.
  Scaler(const Image& image, const TensorInfo& info, const std::optional<PixelScaling>& chosen,
         FunctionRef<TensorMetadata()> metadata);

  /// What the input stores at `index`, for a sample that goes to its `channel`.
  double operator()(uint16_t sample, int channel, int64_t index) const;
  bool bgr() const { return scaling_.bgr; }
  /// Such as "value = pixel / 255".
  std::string describe() const;

 private:
  bool keeps_samples() const { return scaling_.mean.empty() && scaling_.deviation.empty(); }
  void use_metadata(const TensorMetadata& metadata);
  void use_default(const Image& image);
  void check_channels(int channels) const;
  void check_range(const Image& image) const;
  void check_samples_fit(const Image& image) const;

  TensorInfo info_;
  ChannelOf channel_of_;
  PixelScaling scaling_;
  /// A sample over this is a pixel of 0 to 255.
  double samples_per_level_;
  bool from_metadata_ = false;
};

}  // namespace ulna::cli
