
#include "backends/cpu/products/gemm_layer.hpp"
#include "backends/cpu/products/refilter.hpp"

namespace ulna::cpu {
namespace {

/// One window that covers those of `pixels` neighbours, with filters for each.
LayerSpec joined(const LayerSpec& spec, int64_t pixels) {
  const Slide columns = spec.columns;
  const int64_t filters = spec.filters;
  const auto tap = [=](int64_t filter, int64_t row, int64_t column) {
    const int64_t own = column - filter / filters * columns.stride;
    return own >= 0 && own < columns.size ? row * columns.size + own : -1;
  };
  return refiltered(spec, {.key = Key{}.with("joined pixels", pixels, columns.stride),
                           .filters = pixels * filters,
                           .rows = spec.rows,
                           .columns = {.input = columns.input,
                                       .output = columns.output / pixels,
                                       .size = columns.reach(pixels),
                                       .stride = pixels * columns.stride,
                                       .padding = columns.padding},
                           .source = [=](int64_t filter) { return filter % filters; },
                           .tap = tap});
}

class FewFilters final : public Layer {
 public:
  FewFilters(const Context& context, const LayerSpec& spec, int64_t pixels, const Target& target)
      : Layer(spec),
        pixels_(pixels),
        joined_(context, joined(spec, pixels), target),
        single_(context, spec, target) {}

  std::string name() const override { return joined_.name() + " joined"; }

  LayerCosts costs() const override {
    LayerCosts costs = joined_.costs();
    costs.pixels *= pixels_;
    costs.column_grain *= pixels_;
    return costs;
  }

  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override {
    return std::max(single_.scratch_bytes(lines, columns),
                    joined_.scratch_bytes(lines, ceil_div(columns, pixels_)));
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    // Pixels that don't lie side by side can't be stored as one.
    if (operands.output.pixel_stride != spec_.filters * output_bytes_) {
      return single_.compute(operands, region, scratch);
    }
    LayerOperands wide = operands;
    wide.output.pixel_stride *= pixels_;
    const Range whole{region.columns.first / pixels_, region.columns.count / pixels_};
    const Range rest{whole.end() * pixels_, region.columns.count % pixels_};
    if (rest.count == 0) return joined_.compute(wide, {region.lines, whole, region.parts}, scratch);
    for (int64_t line = region.lines.first; line < region.lines.end(); ++line) {
      if (whole.count > 0) joined_.compute(wide, {{line, 1}, whole, region.parts}, scratch);
      single_.compute(operands, {{line, 1}, rest, region.parts}, scratch);
    }
  }

 private:
  int64_t pixels_;
  GemmLayer joined_;
  GemmLayer single_;
};

}  // namespace

LayerPointer make_few_filters(const Context& context, const LayerSpec& spec, const Target& target) {
  const Slide& columns = spec.columns;
  if (spec.groups > 1 || columns.dilation > 1 || spec.epilogue.residual_channels > 0 ||
      spec.dynamic)
    return nullptr;
  // The steps in a line, where a lone pixel is slowed by having no others in its tile.
  const auto steps = [&](int64_t pixels) {
    const int64_t rest = columns.output % pixels;
    return columns.output / pixels * columns.reach(pixels) +
           (rest > 0 ? rest + 8 : 0) * columns.size;
  };
  int64_t best = 1;
  for (int64_t pixels = 2; pixels * spec.filters <= target.kernels->floats.lanes; ++pixels) {
    if (steps(pixels) < steps(best)) best = pixels;
  }
  if (10 * steps(best) > 8 * steps(1)) return nullptr;
  return std::make_unique<FewFilters>(context, spec, best, target);
}

}  // namespace ulna::cpu
