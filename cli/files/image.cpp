#include "files/image.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/fail.hpp"
#include "files/orientation.hpp"

// The resizer asserts exact float equalities, which some ordinary sizes miss by a rounding error.
#define STBIR_ASSERT(condition) static_cast<void>(0)
#define STBI_ONLY_BMP
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

namespace ulna::cli {
namespace {

constexpr int64_t most_pixels = 250'000'000;
constexpr std::string_view png_signature = "\x89PNG\r\n\x1A\n";

void check_pixels(int64_t width, int64_t height) {
  check_argument(width > 0 && height > 0 && width <= most_pixels / height,
                 "an image of {}x{} is outside the limits of 1 pixel and 250 megapixels", width,
                 height);
}

const uint8_t* bytes_of(std::string_view content) {
  return reinterpret_cast<const uint8_t*>(content.data());
}

/// The decoder fills what a truncated file lacks with zeros. This notices when it does.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int read(void* self, char* to, int wanted) {
    auto& source = *static_cast<Source*>(self);
    const auto count = static_cast<int>(source.rest.copy(to, wanted));
    source.overrun |= count == 0 && wanted > 0;
    skip(self, count);
    return count;
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* self) { return static_cast<Source*>(self)->rest.empty() ? 1 : 0; }
};

[[noreturn]] void fail_to_decode(std::string_view content, bool truncated) {
  const char* reason = stbi_failure_reason();
  fail(ErrorKind::invalid_argument, "the {} image {}; save or download it again",
       image_format(content),
       truncated ? "is truncated" : text("can't be decoded ({})", reason ? reason : "damaged"));
}

/// With the channels and the depth of `like`.
Image blank(int64_t width, int64_t height, const Image& like) {
  check_pixels(width, height);
  return {width, height, like.channels, like.deep,
          std::vector<uint8_t>(width * height * like.pixel_bytes())};
}

/// `form` describes the pixels at `stored`, and has none of its own.
Image turn_upright(const uint8_t* stored, const Image& form, Orientation turn) {
  Image upright =
      turn.swap ? blank(form.height, form.width, form) : blank(form.width, form.height, form);
  const int64_t pixel_bytes = form.pixel_bytes();
  uint8_t* to = upright.bytes.data();
  for (int64_t y = 0; y < upright.height; ++y) {
    for (int64_t x = 0; x < upright.width; ++x) {
      int64_t column = turn.swap ? y : x;
      int64_t row = turn.swap ? x : y;
      if (turn.reverse_x) column = form.width - 1 - column;
      if (turn.reverse_y) row = form.height - 1 - row;
      to = std::copy_n(stored + (row * form.width + column) * pixel_bytes, pixel_bytes, to);
    }
  }
  return upright;
}

}  // namespace

std::string_view image_format(std::string_view content) {
  if (content.starts_with("\xFF\xD8\xFF")) return "JPEG";
  if (content.starts_with(png_signature)) return "PNG";
  return content.starts_with("BM") && content.find('\0') != std::string_view::npos ? "BMP" : "";
}

DecodedImage decode_image(std::string_view content, int channels) {
  constexpr stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  const auto size = static_cast<int>(content.size());
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  // A bad header is left for the decoder, which says more about it. A BMP's height has a sign.
  if (stbi_info_from_memory(bytes_of(content), size, &width, &height, &stored_channels) != 0) {
    check_pixels(width, std::abs(int64_t{height}));
  }

  const std::string_view format = image_format(content);
  // The header doesn't show every kind of transparency, so alpha is asked of all that may have it.
  const int wanted = format == "JPEG" || channels == 4 ? channels : channels + 1;
  const bool deep = stbi_is_16_bit_from_memory(bytes_of(content), size) != 0;
  Source source{content};
  const auto load = [&](auto loader) -> void* {
    return loader(&callbacks, &source, &width, &height, &stored_channels, wanted);
  };
  const std::unique_ptr<void, void (*)(void*)> stored(
      deep ? load(stbi_load_16_from_callbacks) : load(stbi_load_from_callbacks), stbi_image_free);
  if (!stored || source.overrun) fail_to_decode(content, source.overrun || source.rest.empty());

  const Orientation turn = format == "JPEG"  ? jpeg_orientation(content)
                           : format == "PNG" ? png_orientation(content)
                                             : Orientation{};
  return {.upright = turn_upright(static_cast<const uint8_t*>(stored.get()),
                                  {width, height, wanted, deep}, turn),
          .turned = !turn.upright(),
          .had_colour = stored_channels >= 3};
}

Image centre_of(const Image& image, int64_t width, int64_t height) {
  check_pixels(width, height);
  const auto scaled = [](int64_t extent, int64_t up, int64_t down, int64_t most) {
    return std::clamp<int64_t>((extent * up + down / 2) / down, 1, most);
  };
  Image centre = blank(scaled(image.height, width, height, image.width),
                       scaled(image.width, height, width, image.height), image);
  const int64_t left = (image.width - centre.width) / 2;
  const int64_t top = (image.height - centre.height) / 2;
  const int64_t row_bytes = centre.width * centre.pixel_bytes();
  for (int64_t y = 0; y < centre.height; ++y) {
    std::copy_n(&image.bytes[((top + y) * image.width + left) * image.pixel_bytes()], row_bytes,
                &centre.bytes[y * row_bytes]);
  }
  return centre;
}

bool is_opaque(const Image& image) {
  if (!image.has_alpha()) return true;
  for (int64_t i = image.channels - 1; i < image.samples(); i += image.channels) {
    if (image.sample(i) != image.full_scale()) return false;
  }
  return true;
}

Image flattened(const Image& image, const Colour& ground, int channels) {
  const int colours = image.channels - 1;
  const double full = image.full_scale();
  // The weights of ITU-R BT.601, as in the decoder.
  const double grey = 0.299 * ground[0] + 0.587 * ground[1] + 0.114 * ground[2];
  Image flat = blank(image.width, image.height, {.channels = channels, .deep = image.deep});
  for (int64_t place = 0; place < image.width * image.height; ++place) {
    const int64_t from = place * image.channels;
    const double cover = image.sample(from + colours) / full;
    for (int channel = 0; channel < colours; ++channel) {
      const double under = (colours == 1 ? grey : ground[channel]) * full / 255;
      flat.set_sample(place * channels + channel,
                      std::lrint(cover * image.sample(from + channel) + (1 - cover) * under));
    }
    if (flat.has_alpha()) flat.set_sample(place * channels + colours, image.full_scale());
  }
  return flat;
}

Image resized(const Image& image, int64_t width, int64_t height) {
  Image result = blank(width, height, image);
  // Colours are weighted by alpha, so that those of unseen pixels don't bleed into the rest.
  const int alpha = image.has_alpha() ? image.channels - 1 : STBIR_ALPHA_CHANNEL_NONE;
  const int done =
      stbir_resize(image.bytes.data(), image.width, image.height, 0, result.bytes.data(), width,
                   height, 0, image.deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8, image.channels,
                   alpha, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE,
                   STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr);
  if (done == 0) fail(ErrorKind::out_of_memory, "there isn't enough memory to resize the image");
  return result;
}

}  // namespace ulna::cli
