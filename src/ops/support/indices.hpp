#pragma once

#include <cstdint>

#include "base/fail.hpp"

namespace ulna::op {

/// The index as counted from the start of its axis. Throws if it is outside.
inline int64_t checked_index(int64_t index, int64_t extent) {
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  // Importers turn a negative index into one of these where their format has none.
  const bool forbidden = index == INT32_MIN || index == INT64_MIN;
  fail(ErrorKind::invalid_argument, "{} is out of range for an axis of {}",
       forbidden ? std::string("a negative index") : text("index {}", index), extent);
}

}  // namespace ulna::op
