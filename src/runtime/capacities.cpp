#include "runtime/capacities.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/limits.hpp"

namespace ulna {

namespace {

/// Planning the arena again costs a small tensor's run much more than it does a large one's.
size_t with_room_to_grow(size_t bytes) {
  constexpr size_t negligible = size_t{128} << 10;
  const size_t ample = bytes + std::max(bytes / 8, std::min(bytes / 2, negligible));
  return is_addressable(ample) ? ample : bytes;
}

}  // namespace

size_t bytes_at(FormulaValues values, DataType type, const Extents& shape) {
  auto bytes = static_cast<int64_t>(size_of(type));
  for (const Extent extent : shape) {
    if (__builtin_mul_overflow(bytes, extent.at(values), &bytes) || bytes > limits::tensor_bytes)
      throw MustBeFixed{};
  }
  return to_size(bytes);
}

Capacities::Capacities(const Schedule& schedule) : schedule_(schedule) {
  if (schedule.samples.empty()) return;
  // An input of which only the shape is read is no operand, and counts against no limit.
  std::vector<bool> seen(schedule.tensors.size());
  for (const int index : schedule.operands) {
    if (index == none || schedule.moving_shape(index) == nullptr || seen[index]) continue;
    seen[index] = true;
    moving_tensors_.push_back(index);
    const PlannedTensor& tensor = schedule.tensors[index];
    if (tensor.owner == index && tensor.home == Home::arena) in_arena_.push_back(index);
  }
  for (const Step& step : schedule.steps) {
    if (step.is_remade && step.has_scratch) in_arena_.push_back(schedule.scratch_of(step));
  }
  needs_.resize(schedule.tensors.size());
  capacities_.resize(schedule.tensors.size());
  for (const int index : in_arena_) capacities_[index] = schedule.tensors[index].info->bytes();
}

void Capacities::measure_tensors(const Context& context, FormulaValues values) {
  size_t largest = 0;
  for (const int index : moving_tensors_) {
    needs_[index] =
        bytes_at(values, schedule_.tensors[index].info->type, *schedule_.moving_shape(index));
    largest = std::max(largest, needs_[index]);
  }
  context.require_within_limit(largest);
}

bool Capacities::suit_needs() const {
  const auto is_met = [&](int tensor) { return needs_[tensor] <= capacities_[tensor]; };
  return known_ && std::ranges::all_of(in_arena_, is_met) && !is_mostly_idle();
}

bool Capacities::is_mostly_idle() const {
  constexpr size_t least_idle = size_t{4} << 20;
  size_t needed = 0;
  size_t held = 0;
  for (const int tensor : in_arena_) {
    needed = std::max(needed, needs_[tensor]);
    held = std::max(held, capacities_[tensor]);
  }
  return held / 4 > needed && held - needed >= least_idle;
}

std::span<const size_t> Capacities::grow() {
  const bool keeps = std::exchange(known_, true) && !is_mostly_idle();
  for (const int tensor : in_arena_) {
    const size_t ample = with_room_to_grow(needs_[tensor]);
    capacities_[tensor] = keeps ? std::max(capacities_[tensor], ample) : ample;
  }
  return capacities_;
}

std::span<const size_t> Capacities::fit() {
  for (const int tensor : in_arena_) capacities_[tensor] = needs_[tensor];
  return capacities_;
}

void Capacities::forget() {
  known_ = false;
}

}  // namespace ulna
