#pragma once

// From a JPEG, PNG or BMP file to a model's input.

#include <optional>
#include <string>
#include <string_view>

#include <ulna/model.hpp>

#include "base/function_ref.hpp"
#include "files/image.hpp"
#include "files/scaling.hpp"

namespace ulna::cli {

struct ImageOptions {
  /// Without one, the model's file or the input's type decides.
  std::optional<PixelScaling> scaling;
  /// What shows through transparent pixels.
  std::optional<Colour> background;
  /// Keep the aspect ratio by cutting off two edges, instead of stretching.
  bool crop = false;
};

enum class ChannelOrder { first, last };

struct PreparedImage {
  Tensor tensor;
  /// Each thing that was done, in words.
  std::string preprocessing;
};

/// `usual_order` decides where the input's shape allows both. `metadata` is the input's.
PreparedImage image_to_tensor(std::string_view content, const TensorSpec& spec,
                              const ImageOptions& options, ChannelOrder usual_order,
                              FunctionRef<TensorMetadata()> metadata);

}  // namespace ulna::cli
