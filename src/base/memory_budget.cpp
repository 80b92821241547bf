#include "base/memory_budget.hpp"

#include <algorithm>
#include <utility>

#include "base/call.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"

namespace ulna {
namespace {

/// No machine is short of this, and asking for its limit takes a system call.
constexpr double trifle = 1 << 20;

/// In doubles, which can't overflow.
void require(double bytes, bool beside_others) {
  const Call* call = Call::current();
  if (call == nullptr && bytes <= trifle) return;
  const size_t limit = call != nullptr ? call->budget()->limit : available_memory();
  const size_t used = call != nullptr && beside_others ? call->budget()->used.load() : 0;
  if (bytes + static_cast<double>(used) <= static_cast<double>(limit)) return;
  fail(ErrorKind::out_of_memory,
       "this needs {:.0f} bytes{}, but memory_limit is {}; use smaller inputs, or raise the limit",
       bytes, used == 0 ? std::string() : text(" beside the {} in use", used), limit);
}

}  // namespace

void require_room(size_t count, size_t size) {
  require(static_cast<double>(count) * static_cast<double>(size), true);
}

void require_within_limit(size_t bytes) {
  require(static_cast<double>(bytes), false);
}

size_t room_left() {
  const Call* call = Call::current();
  if (call == nullptr) return available_memory();
  const MemoryBudget& budget = *call->budget();
  return budget.limit - std::min(budget.used.load(), budget.limit);
}

Charge::Charge(size_t bytes) : bytes_(bytes) {
  const Call* call = Call::current();
  if (call == nullptr) return;
  budget_ = call->budget();
  budget_->used += bytes;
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
