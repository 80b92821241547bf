#pragma once

#include <cassert>
#include <limits>

#include <armnn/Exceptions.hpp>

#define ARMNN_ASSERT(condition) assert(condition)
#define ARMNN_ASSERT_MSG(condition, message) assert((condition) && (message))

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

template <class... Unused>
void IgnoreUnused(const Unused&... /*unused*/) {}

template <class To, class From>
To numeric_cast(From value) {
  const auto wide = static_cast<long double>(value);
  if (wide < std::numeric_limits<To>::lowest() || wide > std::numeric_limits<To>::max())
    throw InvalidArgumentException("numeric_cast: the value is out of range");
  return static_cast<To>(value);
}

template <class To, class From>
To PolymorphicDowncast(From* pointer) {
  return static_cast<To>(pointer);
}

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
