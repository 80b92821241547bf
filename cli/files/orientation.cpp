#include "files/orientation.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>
#include <optional>
#include <string>

#include <libexif/exif-data.h>
#include <stb/stb_image.h>

#include "base/fail.hpp"

namespace ulna::cli {
namespace {

constexpr std::string_view exif_heading{"Exif\0\0", 6};

const uint8_t* bytes_of(std::string_view content) {
  return reinterpret_cast<const uint8_t*>(content.data());
}

std::string_view after(std::string_view content, size_t count) {
  return content.substr(std::min(count, content.size()));
}

bool has_exif_heading(std::string_view block) {
  // Some cameras pad the name with a byte other than zero.
  return block.starts_with(exif_heading.substr(0, 5));
}

/// `block` may have its heading or not.
std::optional<Orientation> tag_in(std::string_view block) {
  constexpr std::array<Orientation, 8> by_tag{{{},
                                               {.reverse_x = true},
                                               {.reverse_x = true, .reverse_y = true},
                                               {.reverse_y = true},
                                               {.swap = true},
                                               {.swap = true, .reverse_y = true},
                                               {.swap = true, .reverse_x = true, .reverse_y = true},
                                               {.swap = true, .reverse_x = true}}};
  while (has_exif_heading(block)) block = after(block, exif_heading.size());
  const std::string headed = std::string(exif_heading).append(block);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(bytes_of(headed), headed.size()), exif_data_unref);
  if (!exif) return std::nullopt;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) {
    return std::nullopt;
  }
  const size_t tag = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  if (tag < 1 || tag > by_tag.size()) return std::nullopt;
  return by_tag[tag - 1];
}

std::string inflated(std::string_view packed) {
  // Ample for the 64 KiB that a block has, in hexadecimal.
  std::string content(size_t{1} << 20, '\0');
  const int size = stbi_zlib_decode_buffer(content.data(), static_cast<int>(content.size()),
                                           packed.data(), static_cast<int>(packed.size()));
  check_argument(size >= 0,
                 "the PNG image's EXIF block is damaged or too large; save the image again");
  content.resize(size);
  return content;
}

/// The text of a PNG's tEXt, zTXt or iTXt chunk, given what follows its keyword.
std::string chunk_text(std::string_view type, std::string_view data) {
  if (type == "tEXt") return std::string(data);
  if (type == "zTXt") return inflated(after(data, 1));
  // A flag and a method of compression, then a language and a translation of the keyword.
  const bool compressed = data.starts_with('\1');
  data = after(data, 2);
  for (int field = 0; field < 2; ++field) data = after(data, data.find('\0') + 1);
  return compressed ? inflated(data) : std::string(data);
}

/// Before PNG had a chunk for EXIF, ImageMagick and GIMP kept it as text: a line with a name, one
/// with a length, and then the bytes in hexadecimal.
std::string from_raw_profile(std::string_view profile) {
  for (int line = 0; line < 2; ++line) profile = after(profile, profile.find('\n', 1));
  std::string block;
  std::string pair;
  for (const unsigned char digit : profile) {
    if (std::isxdigit(digit) != 0) pair += static_cast<char>(digit);
    if (pair.size() < 2) continue;
    block += static_cast<char>(std::stoi(pair, nullptr, 16));
    pair.clear();
  }
  return block;
}

}  // namespace

// A marker is 0xFF and a code. Most start a segment, whose big-endian length counts itself.
Orientation jpeg_orientation(std::string_view content) {
  constexpr uint8_t first_restart = 0xD0;
  constexpr uint8_t end_of_image = 0xD9;
  constexpr uint8_t app1 = 0xE1;
  for (size_t at = 0;
       (at = content.find('\xFF', at)) != std::string_view::npos && at + 4 <= content.size();) {
    const uint8_t code = content[++at];
    if (code == end_of_image) break;
    // Padding, a 0xFF within a scan's data, and the markers that stand alone.
    if (code == 0xFF || code <= 1 || (code >= first_restart && code < end_of_image)) continue;
    const size_t length = exif_get_short(bytes_of(content) + at + 1, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view segment = after(content.substr(at + 1, length), 2);
    if (code == app1 && has_exif_heading(segment)) {
      if (const std::optional found = tag_in(segment)) return *found;
    }
    at += 1 + length;
  }
  return {};
}

// After the signature, each chunk is a big-endian length, a type, data and a checksum.
Orientation png_orientation(std::string_view content) {
  std::string block_as_text;
  for (size_t at = 8; at + 8 <= content.size();) {
    const size_t length = exif_get_long(bytes_of(content) + at, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view type = content.substr(at + 4, 4);
    const std::string_view data = content.substr(at + 8, length);
    at += data.size() + 12;
    if (type == "eXIf" || type == "exIf") {
      if (const std::optional found = tag_in(data)) return *found;
    } else if ((type == "tEXt" || type == "zTXt" || type == "iTXt") && block_as_text.empty()) {
      const std::string_view keyword = data.substr(0, data.find('\0'));
      if (keyword != "Raw profile type exif" && keyword != "Raw profile type APP1") continue;
      block_as_text = from_raw_profile(chunk_text(type, after(data, keyword.size() + 1)));
    }
  }
  return tag_in(block_as_text).value_or(Orientation{});
}

}  // namespace ulna::cli
