#pragma once

#include <absl/functional/function_ref.h>

namespace ulna {

/// A callable that someone else owns. Unlike `std::function`, making one never allocates.
using absl::FunctionRef;

}  // namespace ulna
