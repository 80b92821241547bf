#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include <ulna/backend/context.hpp>

namespace ulna {

/// An ordering for the standard sorts, which throws `cancelled` once `context` is. They take its
/// `ref()`, because they copy their orderings, and each copy would count from 0.
template <class Order>
class Interruptible {
 public:
  Interruptible(const Context& context, Order order)
      : context_(context), order_(std::move(order)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() = default;

  bool operator()(const auto& a, const auto& b) const {
    constexpr uint32_t between_checks = 4096;
    if (++comparisons_ % between_checks == 0) context_.check_cancelled();
    return std::invoke(order_, a, b);
  }

  /// Lasts as long as this does: for a temporary, to the end of the statement.
  auto ref() const { return std::cref(*this); }

 private:
  const Context& context_;
  Order order_;
  mutable uint32_t comparisons_ = 0;
};

}  // namespace ulna
