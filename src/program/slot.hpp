#pragma once

#include <cstddef>
#include <cstdint>

namespace ulna {

/// A tensor or a sequence of the file. Those of all its subgraphs share one numbering.
enum class Slot : int32_t { none = -1 };

constexpr size_t index_of(Slot slot) {
  return static_cast<size_t>(slot);
}

}  // namespace ulna
