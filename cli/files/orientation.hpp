#pragma once

// The orientation tag of an image's EXIF block.

#include <string_view>

namespace ulna::cli {

/// How upright coordinates map to stored ones: swap the axes, then reverse them.
struct Orientation {
  bool swap = false;
  bool reverse_x = false;
  bool reverse_y = false;

  bool upright() const { return !swap && !reverse_x && !reverse_y; }
};

/// Writers put the block anywhere, so these look through the whole file.
Orientation jpeg_orientation(std::string_view content);
Orientation png_orientation(std::string_view content);

}  // namespace ulna::cli
