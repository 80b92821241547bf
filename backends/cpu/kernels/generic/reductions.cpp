#include "backends/cpu/kernels/generic/folds.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

template <class Combine>
[[gnu::flatten]] void reduce_along(const Lines& lines, float scale) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const float* from = lines.input + line * lines.length;
    const auto element = [&](int64_t i, auto extent) { return load(from + i, extent); };
    lines.output[line] = fold_line<Combine>(lines.length, element)[0] * scale;
  }
}

}  // namespace

const Reductions reductions{
    .minimum_along = reduce_along<Minimum>,
    .maximum_along = reduce_along<Maximum>,
};

}  // namespace ulna::kernels::ULNA_ISA
