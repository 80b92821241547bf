#include "program/moving_axes.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "base/symbols.hpp"

namespace ulna {

namespace {

/// The extents of a tensor, or the elements of a known list.
std::span<const int64_t> extents_in(const Binding& binding) {
  if (const KnownList* list = binding.list()) return list->numbers;
  return binding.info().shape;
}

}  // namespace

Axes free_axes_of(const TensorSpec& spec, int rank) {
  if (!spec.has_rank) return Axes::range(0, rank);
  Axes axes;
  for (int axis = 0; axis < spec.info.shape.rank(); ++axis) {
    if (spec.info.shape[axis] == free_extent) axes.insert(axis);
  }
  return axes;
}

MovingAxes find_moving_axes(const Environment& environment) {
  MovingAxes axes;
  std::vector<int64_t> samples;
  for (const Slot slot : environment.slots()) {
    const Binding& binding = environment[slot];
    const uint32_t free = binding.list() ? binding.list()->moving : binding.free_axes().mask;
    const std::span<const int64_t> extents = extents_in(binding);
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if ((free >> axis & 1) == 0 || extents[axis] < Symbols::least_value) continue;
      const size_t symbol = std::ranges::find(samples, extents[axis]) - samples.begin();
      if (symbol == Symbols::max_count) continue;
      if (symbol == samples.size()) samples.push_back(extents[axis]);
      axes.push_back({slot, axis, symbol, binding.list() != nullptr});
    }
  }
  return axes;
}

std::optional<int64_t> element_of(const Binding& binding, int index) {
  if (const KnownList* list = binding.list())
    return index < std::ssize(list->numbers) ? std::optional(list->numbers[index]) : std::nullopt;
  const Tensor* tensor = binding.tensor();
  if (tensor == nullptr || index >= tensor->size()) return std::nullopt;
  int64_t element = 0;
  load_elements(tensor->type(), &tensor->bytes()[index * size_of(tensor->type())], {&element, 1});
  return element;
}

bool read_symbols(const MovingAxes& axes, size_t count, const Environment& environment,
                  std::vector<int64_t>& values) {
  constexpr int64_t unread = -1;
  values.assign(count, unread);
  for (const auto& [slot, axis, symbol, is_element] : axes) {
    const Binding* input = environment.find(slot);
    if (input == nullptr || (!is_element && axis >= input->info().shape.rank())) return false;
    const std::optional<int64_t> extent =
        is_element ? element_of(*input, axis) : input->info().shape[axis];
    if (!extent || *extent < Symbols::least_value) return false;
    if (values[symbol] != unread && values[symbol] != *extent) return false;
    values[symbol] = *extent;
  }
  // No formula uses a symbol that was fixed, or that of an input which the stage never read.
  std::ranges::replace(values, unread, Symbols::least_value);
  return true;
}

}  // namespace ulna
