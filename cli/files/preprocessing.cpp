#include "files/preprocessing.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"

namespace ulna::cli {
namespace {

/// Which axes of an input hold what. Any axis before them is a batch of one.
struct ImageAxes {
  int height = 0;
  int width = 0;
  /// Absent where a grey image has no axis for its channel.
  std::optional<int> channels;

  bool planar() const { return channels && *channels < height; }
};

bool is_channel_count(int64_t extent) {
  return extent == 1 || extent == 3 || extent == 4;
}

/// Of the layouts that fit, the first whose channels are stated. Else the first.
std::optional<ImageAxes> find_axes(const Shape& shape, ChannelOrder usual_order) {
  const int last = shape.rank() - 1;
  std::vector<ImageAxes> candidates{{last - 2, last - 1, last}, {last - 1, last, last - 2}};
  if (usual_order == ChannelOrder::first) std::ranges::reverse(candidates);
  if (shape.rank() == 3 && shape[0] == free_extent)
    candidates.insert(candidates.begin(), {1, 2, std::nullopt});
  candidates.push_back({last - 1, last, std::nullopt});

  const auto is_single = [](int64_t extent) { return extent == 1 || extent == free_extent; };
  std::erase_if(candidates, [&](const ImageAxes& axes) {
    const int first = std::min(axes.height, axes.channels.value_or(last));
    if (first < 0 || !std::all_of(shape.begin(), shape.begin() + first, is_single)) return true;
    const int64_t channels = axes.channels ? shape[*axes.channels] : 1;
    // A list of features, such as [1,784], is not an image one pixel high.
    const bool flat = shape.rank() == 2 && is_single(shape[axes.height]);
    return flat || (channels != free_extent && !is_channel_count(channels));
  });
  const auto stated = std::ranges::find_if(candidates, [&](const ImageAxes& axes) {
    return axes.channels && shape[*axes.channels] != free_extent;
  });
  if (candidates.empty()) return std::nullopt;
  return stated != candidates.end() ? *stated : candidates.front();
}

/// A free extent takes the file's own default if it has one, and else the image's.
int64_t extent_of(const TensorSpec& spec, int axis, int64_t otherwise) {
  if (spec.info.shape[axis] != free_extent) return spec.info.shape[axis];
  return spec.default_shape[axis] > 1 ? spec.default_shape[axis] : otherwise;
}

Tensor to_tensor(const Image& image, const TensorInfo& info, bool planar, const Scaler& scale) {
  const int64_t area = image.width * image.height;
  std::vector<double> values(image.samples());
  for (int64_t place = 0; place < area; ++place) {
    const int64_t pixel = place * image.channels;
    for (int channel = 0; channel < image.channels; ++channel) {
      const int64_t from = pixel + (scale.bgr() ? 2 - channel : channel);
      const int64_t to = planar ? channel * area + place : pixel + channel;
      values[to] = scale(image.sample(from), channel, to);
    }
  }
  Tensor tensor(info.type, info.shape);
  store_elements(info.type, values, tensor.mutable_bytes().data());
  return tensor;
}

/// No ground suits every image: white hides light ink, black hides dark, and a model may care
/// which it gets.
Image settle_alpha(Image image, int channels, const std::optional<Colour>& background,
                   std::vector<std::string>& steps) {
  if (is_opaque(image)) {
    if (image.channels == channels) return image;
    return flattened(image, {}, channels);
  }
  if (background) {
    steps.push_back(text("laid on {}", join(*background, ",")));
    return flattened(image, *background, channels);
  }
  check_argument(image.channels == channels,
                 "the image is partly transparent, and the input has no alpha channel; say what "
                 "shows through, with --background white, black or R,G,B");
  return image;
}

/// Adds what it does to `steps`.
Image fit(Image image, int64_t width, int64_t height, int channels, const ImageOptions& options,
          std::vector<std::string>& steps) {
  if (options.crop && image.width * height != image.height * width) {
    image = centre_of(image, width, height);
    steps.push_back(text("cropped to the centre {}x{}", image.width, image.height));
  }
  image = settle_alpha(std::move(image), channels, options.background, steps);
  if (image.width == width && image.height == height) return image;
  steps.push_back(text("{} to {}x{}", options.crop ? "resized" : "stretched", width, height));
  return resized(image, width, height);
}

std::string describe_channels(bool had_colour, int channels, bool bgr, const ImageAxes& axes) {
  if (channels == 1) return had_colour ? "made grey" : "grey";
  return text("{}{} channels-{}", bgr ? "BGR" : "RGB", channels == 4 ? "A" : "",
              axes.planar() ? "first" : "last");
}

}  // namespace

PreparedImage image_to_tensor(std::string_view content, const TensorSpec& spec,
                              const ImageOptions& options, ChannelOrder usual_order,
                              FunctionRef<TensorMetadata()> metadata) {
  const std::optional<ImageAxes> axes = find_axes(spec.info.shape, usual_order);
  check_argument(axes && spec.info.type != DataType::boolean,
                 "input {} is {}, which is not one image of 1, 3 or 4 channels; give it .npy or "
                 "text, or settle its shape with --shape",
                 quote(spec.name), spec.info);
  const auto channels = static_cast<int>(axes->channels ? extent_of(spec, *axes->channels, 3) : 1);
  check_argument(is_channel_count(channels), "input {} has {} channels, which no image has",
                 quote(spec.name), channels);
  DecodedImage decoded = decode_image(content, channels);

  TensorInfo info = with_shape(spec.info, Shape::filled(spec.info.shape.rank(), 1));
  if (axes->channels) info.shape[*axes->channels] = channels;
  const int64_t width = info.shape[axes->width] =
      extent_of(spec, axes->width, decoded.upright.width);
  const int64_t height = info.shape[axes->height] =
      extent_of(spec, axes->height, decoded.upright.height);

  std::vector<std::string> steps{text("{}x{} {}{}{}", decoded.upright.width, decoded.upright.height,
                                      decoded.upright.deep ? "16-bit " : "", image_format(content),
                                      decoded.turned ? " (turned upright)" : "")};
  const Image image = fit(std::move(decoded.upright), width, height, channels, options, steps);
  const Scaler scale(image, info, options.scaling, metadata);
  steps.push_back(describe_channels(decoded.had_colour, channels, scale.bgr(), *axes));
  steps.push_back(scale.describe());
  return {to_tensor(image, info, axes->planar(), scale), join(steps)};
}

}  // namespace ulna::cli
