#pragma once

#include <array>
#include <bit>
#include <cstdint>

// A file is this header, the structure, the data, and a checksum of all that.

namespace ulna::saved {

static_assert(std::endian::native == std::endian::little, "files are mapped as they are");

/// Its line ends show up a transfer that has treated the file as text.
inline constexpr std::array<char, 8> magic{'U', 'L', 'N', 'A', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t format_version = 2;
/// Of the data, and of each constant in it.
inline constexpr size_t data_alignment = 64;

struct Header {
  std::array<char, 8> start = magic;
  uint32_t version = format_version;
  /// With the zeros that align the data.
  uint32_t structure_bytes = 0;
  uint64_t data_bytes = 0;
};

}  // namespace ulna::saved
