#pragma once

// Decoding, turning, flattening and resizing.

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace ulna::cli {

/// Rows of interleaved channels: grey or RGB, and then alpha if their number is even.
struct Image {
  int64_t width = 0;
  int64_t height = 0;
  int channels = 0;
  /// Whether a sample has 16 bits, and not 8.
  bool deep = false;
  std::vector<uint8_t> bytes;

  int64_t samples() const { return width * height * channels; }
  int64_t pixel_bytes() const { return deep ? 2 * channels : channels; }
  bool has_alpha() const { return channels % 2 == 0; }
  /// The sample that stands for white, or for opaque.
  int full_scale() const { return deep ? UINT16_MAX : UINT8_MAX; }

  uint16_t sample(int64_t index) const {
    if (!deep) return bytes[index];
    uint16_t value = 0;
    std::memcpy(&value, &bytes[2 * index], sizeof value);
    return value;
  }
  void set_sample(int64_t index, uint16_t value) {
    if (deep) {
      std::memcpy(&bytes[2 * index], &value, sizeof value);
    } else {
      bytes[index] = static_cast<uint8_t>(value);
    }
  }
};

/// Red, green and blue, from 0 to 255.
using Colour = std::array<double, 3>;

struct DecodedImage {
  Image upright;
  /// Whether the file's orientation tag said to turn or flip it.
  bool turned = false;
  bool had_colour = false;
};

/// "JPEG", "PNG" or "BMP", or else empty.
std::string_view image_format(std::string_view content);

/// Gives 1, 3 or 4 `channels`, and alpha after 1 or 3 if the file's format can have it.
DecodedImage decode_image(std::string_view content, int channels);

/// The largest centred part that has the aspect ratio `width` to `height`.
Image centre_of(const Image& image, int64_t width, int64_t height);

bool is_opaque(const Image& image);

/// Lays an image that has alpha on a plain ground. Any alpha among the `channels` is opaque.
Image flattened(const Image& image, const Colour& ground, int channels);

/// Bilinear, with antialiasing.
Image resized(const Image& image, int64_t width, int64_t height);

}  // namespace ulna::cli
