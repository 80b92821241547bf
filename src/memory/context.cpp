#include <algorithm>
#include <atomic>
#include <utility>

#include <ulna/backend/context.hpp>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "memory/budget.hpp"
#include "os/machine.hpp"

namespace ulna {
namespace {

/// No machine is short of this, and asking for its limit takes a system call.
constexpr double trifle = 1 << 20;

constinit std::atomic<uint64_t> calls = 0;

}  // namespace

Context::Context(MemoryBudget& budget, Cancellation& cancellation)
    : budget_(&budget),
      cancellation_(&cancellation),
      call_number_(calls.fetch_add(1, std::memory_order_relaxed) + 1) {}

// In doubles, which can't overflow.
void Context::require(double bytes, bool beside_others) const {
  if (budget_ == nullptr && bytes <= trifle) return;
  const size_t limit = budget_ != nullptr ? budget_->limit : available_memory();
  const size_t used = budget_ != nullptr && beside_others ? budget_->used.load() : 0;
  const double total = bytes + static_cast<double>(used);
  if constexpr (has_32_bit_addresses) {
    if (bytes > PTRDIFF_MAX) fail_unaddressable("this", bytes);
    if (total > address_space_bytes) fail_unaddressable("with what is in use, this", total);
  }
  if (total <= static_cast<double>(limit)) return;
  fail(ErrorKind::out_of_memory,
       "this needs {:.0f} bytes{}, but memory_limit is {}; use smaller inputs, or raise the limit",
       bytes, used == 0 ? std::string() : text(" beside the {} in use", used), limit);
}

void Context::require_room(uint64_t count, uint64_t size) const {
  require(static_cast<double>(count) * static_cast<double>(size), true);
}

void Context::require_within_limit(uint64_t bytes) const {
  require(static_cast<double>(bytes), false);
}

size_t Context::room_left() const {
  if (budget_ == nullptr) return available_memory();
  return budget_->limit - std::min(budget_->used.load(), budget_->limit);
}

Charge Context::charge(size_t bytes) const {
  Charge charge;
  if (budget_ == nullptr) return charge;
  charge.budget_ = budget_->shared_from_this();
  charge.bytes_ = bytes;
  budget_->used += bytes;
  return charge;
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Charge::~Charge() {
  if (budget_) budget_->used -= bytes_;
}

}  // namespace ulna
