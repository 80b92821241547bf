#include "backends/cpu/products/tail.hpp"

#include "backends/cpu/workloads/map.hpp"
#include "base/enum_names.hpp"

namespace ulna::cpu {
namespace {

Mapping bounded_mapping(const kernels::Kernels& set, std::string_view name, const Bounds& bounds) {
  return float_mapping(
      set, name, {.min = static_cast<float>(bounds.min), .max = static_cast<float>(bounds.max)});
}

class TailedLayer final : public Layer {
 public:
  explicit TailedLayer(LayerPointer inner) : Layer(inner->spec()), inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  LayerCosts costs() const override { return inner_->costs(); }
  const std::byte* bias() const override { return inner_->bias(); }
  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override {
    return inner_->scratch_bytes(lines, columns);
  }
  void pack(int64_t part, const std::byte* weights, std::byte* to) const override {
    inner_->pack(part, weights, to);
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    inner_->compute(operands, region, scratch);
    const Range channels = inner_->channels_of(region.parts);
    for (int64_t line = region.lines.first; line < region.lines.end(); ++line) {
      const auto rows_of = [&](const Image& image) {
        return kernels::Map::Input{
            image.at(line, region.columns.first) + channels.first * output_bytes_,
            image.pixel_stride};
      };
      const kernels::Map::Input results = rows_of(operands.output);
      for (const TailStage& stage : spec_.tail) {
        kernels::Map map{
            .rows = region.columns.count,
            .columns = channels.count,
            .inputs = {results, stage.adds_residual ? rows_of(operands.residual) : results},
            .output = const_cast<std::byte*>(results.data),
            .output_stride = results.stride};
        const int64_t row_bytes = channels.count * output_bytes_;
        if (results.stride == row_bytes && map.inputs[1].stride == row_bytes)
          map.columns *= std::exchange(map.rows, 1);
        stage.kernel(map, stage.constants);
      }
    }
  }

 private:
  LayerPointer inner_;
};

}  // namespace

std::vector<TailStage> match_tail(EpilogueMatcher& epilogues, FusedProduct& fused,
                                  const kernels::Kernels& set) {
  std::vector<TailStage> tail;
  const auto take = [&](const NodeView& node) {
    Mapping mapping;
    std::optional<TensorView> residual;
    if (const auto* unary = node.as<op::Unary>()) {
      mapping =
          float_mapping(set, name_of(unary->kind), {.alpha = unary->alpha, .beta = unary->beta});
    } else if (const auto* clamp = node.as<op::Clamp>()) {
      mapping = bounded_mapping(set, "clamp", clamp->bounds);
    } else if (const auto* sum = node.as<op::Binary>(); sum && sum->kind == BinaryKind::add) {
      residual = node.input(node.input(0) == fused.output ? 1 : 0);
      if (fused.residual || residual->info() != fused.output.info()) return false;
      mapping = bounded_mapping(set, "add", sum->bounds);
    }
    if (mapping.kernel == nullptr || node.output_info().type != DataType::float32) return false;
    if (residual) fused.residual = residual;
    tail.push_back({mapping.kernel, mapping.constants, residual.has_value()});
    return true;
  };
  for (bool goes_on = fused.scales.has_value(); goes_on;)
    goes_on = epilogues.absorb_if(fused, take);
  return tail;
}

LayerPointer with_tail(LayerPointer layer) {
  if (layer->spec().tail.empty()) return layer;
  return std::make_unique<TailedLayer>(std::move(layer));
}

}  // namespace ulna::cpu
