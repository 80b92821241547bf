#include "files/image.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"

namespace ulna::cli {
namespace {

/// Which axes of an input hold what. Any axis before them is a batch of one.
struct Layout {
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
std::optional<Layout> find_layout(const Shape& shape, ChannelOrder usual_order) {
  const int last = shape.rank() - 1;
  std::vector<Layout> layouts{{last - 2, last - 1, last}, {last - 1, last, last - 2}};
  if (usual_order == ChannelOrder::first) std::ranges::reverse(layouts);
  if (shape.rank() == 3 && shape[0] == free_extent)
    layouts.insert(layouts.begin(), {1, 2, std::nullopt});
  layouts.push_back({last - 1, last, std::nullopt});

  const auto is_single = [](int64_t extent) { return extent == 1 || extent == free_extent; };
  std::erase_if(layouts, [&](const Layout& layout) {
    const int first = std::min(layout.height, layout.channels.value_or(last));
    if (first < 0 || !std::all_of(shape.begin(), shape.begin() + first, is_single)) return true;
    const int64_t channels = layout.channels ? shape[*layout.channels] : 1;
    // A list of features, such as [1,784], is not an image one pixel high.
    const bool flat = shape.rank() == 2 && is_single(shape[layout.height]);
    return flat || (channels != free_extent && !is_channel_count(channels));
  });
  const auto stated = std::ranges::find_if(layouts, [&](const Layout& layout) {
    return layout.channels && shape[*layout.channels] != free_extent;
  });
  if (layouts.empty()) return std::nullopt;
  return stated != layouts.end() ? *stated : layouts.front();
}

/// A free extent takes the file's own default if it has one, and else the picture's.
int64_t extent_of(const TensorSpec& spec, int axis, int64_t otherwise) {
  if (spec.info.shape[axis] != free_extent) return spec.info.shape[axis];
  return spec.default_shape[axis] > 1 ? spec.default_shape[axis] : otherwise;
}

Tensor to_tensor(const Picture& picture, const TensorInfo& info, bool planar, const Scaler& scale) {
  const int64_t area = picture.width * picture.height;
  std::vector<double> values(picture.samples());
  for (int64_t place = 0; place < area; ++place) {
    const int64_t pixel = place * picture.channels;
    for (int channel = 0; channel < picture.channels; ++channel) {
      const int64_t from = pixel + (scale.bgr() ? 2 - channel : channel);
      const int64_t to = planar ? channel * area + place : pixel + channel;
      values[to] = scale(picture.sample(from), channel, to);
    }
  }
  Tensor tensor(info.type, info.shape);
  store_elements(info.type, values, tensor.mutable_bytes().data());
  return tensor;
}

/// No ground suits every picture: white hides light ink, black hides dark, and a model may care
/// which it gets.
Picture settle_alpha(Picture picture, int channels, const std::optional<Colour>& background,
                     std::vector<std::string>& steps) {
  if (is_opaque(picture)) {
    if (picture.channels == channels) return picture;
    return flattened(picture, {}, channels);
  }
  if (background) {
    steps.push_back(text("laid on {}", join(*background, ",")));
    return flattened(picture, *background, channels);
  }
  check_argument(picture.channels == channels,
                 "the image is partly transparent, and the input has no alpha channel; say what "
                 "shows through, with --background white, black or R,G,B");
  return picture;
}

/// Adds what it does to `steps`.
Picture fit(Picture picture, int64_t width, int64_t height, int channels,
            const ImageOptions& options, std::vector<std::string>& steps) {
  if (options.crop && picture.width * height != picture.height * width) {
    picture = centre_of(picture, width, height);
    steps.push_back(text("cropped to the centre {}x{}", picture.width, picture.height));
  }
  picture = settle_alpha(std::move(picture), channels, options.background, steps);
  if (picture.width == width && picture.height == height) return picture;
  steps.push_back(text("{} to {}x{}", options.crop ? "resized" : "stretched", width, height));
  return resized(picture, width, height);
}

std::string describe_channels(bool had_colour, int channels, bool bgr, const Layout& layout) {
  if (channels == 1) return had_colour ? "made grey" : "grey";
  return text("{}{} channels-{}", bgr ? "BGR" : "RGB", channels == 4 ? "A" : "",
              layout.planar() ? "first" : "last");
}

}  // namespace

bool is_image(std::string_view content) {
  return !picture_format(content).empty();
}

PreparedImage image_to_tensor(std::string_view content, const TensorSpec& spec,
                              const ImageOptions& options, ChannelOrder usual_order,
                              FunctionRef<TensorMetadata()> metadata) {
  const std::optional<Layout> layout = find_layout(spec.info.shape, usual_order);
  check_argument(layout && spec.info.type != DataType::boolean,
                 "input {} is {}, which is not one image of 1, 3 or 4 channels; give it .npy or "
                 "text, or settle its shape with --shape",
                 quote(spec.name), spec.info);
  const auto channels =
      static_cast<int>(layout->channels ? extent_of(spec, *layout->channels, 3) : 1);
  check_argument(is_channel_count(channels), "input {} has {} channels, which no image has",
                 quote(spec.name), channels);
  DecodedPicture decoded = decode_picture(content, channels);

  TensorInfo info = with_shape(spec.info, Shape::filled(spec.info.shape.rank(), 1));
  if (layout->channels) info.shape[*layout->channels] = channels;
  const int64_t width = info.shape[layout->width] =
      extent_of(spec, layout->width, decoded.upright.width);
  const int64_t height = info.shape[layout->height] =
      extent_of(spec, layout->height, decoded.upright.height);

  std::vector<std::string> steps{text("{}x{} {}{}{}", decoded.upright.width, decoded.upright.height,
                                      decoded.upright.deep ? "16-bit " : "",
                                      picture_format(content),
                                      decoded.turned ? " (turned upright)" : "")};
  const Picture picture = fit(std::move(decoded.upright), width, height, channels, options, steps);
  const Scaler scale(picture, info, options.scaling, metadata);
  steps.push_back(describe_channels(decoded.had_colour, channels, scale.bgr(), *layout));
  steps.push_back(scale.describe());
  return {to_tensor(picture, info, layout->planar(), scale), join(steps)};
}

}  // namespace ulna::cli
