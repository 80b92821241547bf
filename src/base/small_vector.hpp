#pragma once

#include <cstddef>

#include <absl/container/inlined_vector.h>

namespace ulna {

/// A list that holds up to `Local` elements in itself, and only more on the heap. A graph has
/// several short lists for each node, and allocating those would be much of the time to load it.
template <class T, size_t Local>
using SmallVector = absl::InlinedVector<T, Local>;

}  // namespace ulna
