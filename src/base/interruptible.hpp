#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "base/call.hpp"

namespace ulna {

/// An ordering for the standard sorts, which throws `cancelled` once this thread's call is.
template <class Order>
auto interruptible(Order order) {
  return [order = std::move(order)](const auto& a, const auto& b) {
    // The sorts copy their orderings, so the count can't be a member.
    thread_local uint32_t comparisons = 0;
    constexpr uint32_t between_checks = 4096;
    if (++comparisons % between_checks == 0) check_cancelled();
    return std::invoke(order, a, b);
  };
}

}  // namespace ulna
