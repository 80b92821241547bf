#include "program/moving_axes.hpp"

#include <algorithm>

#include "base/symbols.hpp"

namespace ulna {

MovingAxes find_moving_axes(const Program& program, const Environment& environment) {
  MovingAxes axes;
  std::vector<int64_t> samples;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const TensorSpec& spec = program.input_specs[i];
    const Binding* input = environment.find(program.inputs[i]);
    if (input == nullptr || input->constant() != nullptr) continue;
    const Shape& shape = input->info().shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool is_free =
          !spec.has_rank || (axis < spec.info.shape.rank() && spec.info.shape[axis] == free_extent);
      if (!is_free || shape[axis] < Symbols::least_value) continue;
      const size_t symbol = std::ranges::find(samples, shape[axis]) - samples.begin();
      if (symbol == Symbols::max_count) continue;
      if (symbol == samples.size()) samples.push_back(shape[axis]);
      axes.push_back({program.inputs[i], axis, symbol});
    }
  }
  return axes;
}

MovingAxes without_symbols(MovingAxes axes, uint64_t symbols) {
  std::erase_if(axes, [&](const MovingAxis& axis) { return (symbols >> axis.symbol & 1) != 0; });
  return axes;
}

bool read_symbols(const MovingAxes& axes, size_t count, const Environment& environment,
                  std::vector<int64_t>& values) {
  constexpr int64_t unread = -1;
  values.assign(count, unread);
  for (const auto& [slot, axis, symbol] : axes) {
    const Binding* input = environment.find(slot);
    if (input == nullptr || axis >= input->info().shape.rank()) return false;
    const int64_t extent = input->info().shape[axis];
    if (values[symbol] != unread && values[symbol] != extent) return false;
    values[symbol] = extent;
  }
  // No formula uses a symbol that was fixed, or that of an input which the stage never read.
  std::ranges::replace(values, unread, Symbols::least_value);
  return true;
}

}  // namespace ulna
