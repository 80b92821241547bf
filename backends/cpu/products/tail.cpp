#include "backends/cpu/products/tail.hpp"

#include "backends/cpu/products/wrapped_layer.hpp"
#include "backends/cpu/workloads/elementwise.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

class TailedLayer final : public WrappedLayer {
 public:
  TailedLayer(const Context& context, LayerPointer inner) : WrappedLayer(std::move(inner)) {
    for (TailStage& stage : spec_.tail) {
      if (!stage.mapping.table) continue;
      tables_.push_back(stage.mapping.table.get(context));
      stage.mapping.constants.table = tables_.back().bytes.data();
    }
  }

  LayerCosts costs() const override {
    LayerCosts costs = inner_->costs();
    const double elements =
        static_cast<double>(spec_.pixels()) * static_cast<double>(spec_.filters);
    for (const TailStage& stage : spec_.tail) costs.cycles += stage.mapping.cycles * elements;
    // A layer with several parts cuts its regions to suit its weights.
    if (costs.parts == 1) {
      const int64_t fitting = this_processor().second_cache / 8 / (spec_.filters * output_bytes_);
      costs.pixels = std::min(costs.pixels, std::max(fitting, 4 * spec_.columns.output));
    }
    return costs;
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    inner_->compute(operands, region, scratch);
    const Range channels = channels_of(region.parts);
    const auto is_unbroken = [&](const Image& image) {
      return image.line_stride == region.columns.count * image.pixel_stride &&
             image.straight(region.lines.first) >= region.lines.count;
    };
    const int64_t together =
        is_unbroken(operands.output) && is_unbroken(operands.residual) ? region.lines.count : 1;
    for (int64_t line = region.lines.first; line < region.lines.end(); line += together) {
      const auto rows_of = [&](const Image& image) {
        return kernels::Map::Input{
            image.at(line, region.columns.first) + channels.first * output_bytes_,
            image.pixel_stride};
      };
      const kernels::Map::Input results = rows_of(operands.output);
      for (const TailStage& stage : spec_.tail) {
        kernels::Map map{.rows = together * region.columns.count,
                         .columns = channels.count,
                         .inputs = {results, results},
                         .output = const_cast<std::byte*>(results.data),
                         .output_stride = results.stride};
        if (stage.residual_place) map.inputs[*stage.residual_place] = rows_of(operands.residual);
        const int64_t row_bytes = channels.count * output_bytes_;
        if (map.inputs[0].stride == row_bytes && map.inputs[1].stride == row_bytes)
          map.columns *= std::exchange(map.rows, 1);
        stage.mapping.kernel(map, stage.mapping.constants);
      }
    }
  }

 private:
  std::vector<Buffer> tables_;
};

}  // namespace

std::vector<TailStage> match_tail(EpilogueMatcher& epilogues, FusedProduct& fused,
                                  const kernels::Kernels& set) {
  std::vector<TailStage> tail;
  const auto take = [&](const NodeView& node) {
    const TensorInfo& result = fused.output.info();
    const MapStages stages = stages_of(node, set);
    if (stages.size() != 1 || stages[0].bytes != size_of(result.type)) return false;
    TailStage stage{stages[0].mapping};
    if (stages[0].source_count > 1) {
      const auto* sum = node.as<op::Binary>();
      if (sum == nullptr || sum->kind != BinaryKind::add || fused.residual) return false;
      stage.residual_place = node.input(0) == fused.output ? 1 : 0;
      const TensorView residual = node.input(*stage.residual_place);
      if (residual.info().shape != result.shape || size_of(residual.info().type) != stages[0].bytes)
        return false;
      fused.residual = residual;
    } else if (node.input(0) != fused.output) {
      return false;
    }
    // A table may be made from a view, which won't last.
    if (Constant& table = stage.mapping.table) table = table.pinned(node.context());
    tail.push_back(std::move(stage));
    return true;
  };
  while (epilogues.absorb_if(fused, take)) {
  }
  return tail;
}

LayerPointer with_tail(const Context& context, LayerPointer layer) {
  if (layer->spec().tail.empty()) return layer;
  return std::make_unique<TailedLayer>(context, std::move(layer));
}

}  // namespace ulna::cpu
