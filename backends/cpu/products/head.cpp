#include "backends/cpu/products/head.hpp"

#include "backends/cpu/products/wrapped_layer.hpp"
#include "backends/cpu/workloads/map_program.hpp"

namespace ulna::cpu {
namespace {

class HeadedLayer final : public WrappedLayer {
 public:
  HeadedLayer(const Context& context, LayerPointer inner)
      : WrappedLayer(std::move(inner)), program_(context, spec_.head) {
    program_.input_bytes.fill(static_cast<int8_t>(size_of(spec_.input.type)));
  }

  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override {
    return mapped_bytes(lines, columns) + inner_->scratch_bytes(lines, columns);
  }

  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override {
    const auto from_corner = [&](Image image) {
      image.data = image.at(region.lines.first, region.columns.first);
      return image;
    };
    const Image mapped{scratch, pixel_bytes_, region.columns.count * pixel_bytes_};
    if (!region.repeats_pixels) map(from_corner(operands.input), operands, region, mapped);
    inner_->compute(
        {mapped, from_corner(operands.output), from_corner(operands.residual), operands.dynamic},
        {{0, region.lines.count}, {0, region.columns.count}, region.parts, region.repeats_pixels},
        scratch + mapped_bytes(region.lines.count, region.columns.count));
  }

 private:
  uint64_t mapped_bytes(int64_t lines, int64_t columns) const {
    return whole_lines(checked_mul(checked_mul(lines, columns), pixel_bytes_));
  }

  // A region is whole lines or part of one, so its pixels are evenly spaced.
  void map(const Image& input, const LayerOperands& operands, const Region& region,
           const Image& to) const {
    SmallVector<kernels::Map::Input, max_map_inputs> inputs{{input.data, input.pixel_stride}};
    for (const TensorHandle* handle : operands.head) {
      const int64_t count = shape_of(handle).elements();
      const int64_t image = count > spec_.channels ? operands.image : 0;
      inputs.push_back({data_of(handle) + image * pixel_bytes_, 0, count == 1});
    }
    program_.run({.rows = region.lines.count * region.columns.count,
                  .columns = spec_.channels,
                  .output = to.data,
                  .output_stride = pixel_bytes_},
                 inputs);
  }

  MapProgram program_;
  int64_t pixel_bytes_ = spec_.channels * static_cast<int64_t>(size_of(spec_.input.type));
};

}  // namespace

bool suits_head(const LayerSpec& spec, const Shape& operand) {
  return operand.elements() == operand.back() || operand == Shape{spec.images, 1, 1, spec.channels};
}

bool make_head(const LayerSpec& spec, Chain& chain) {
  // Shorter rows would leave most of each vector idle.
  constexpr int64_t fewest_channels = 16;
  if (spec.is_matrix_product || !spec.pointwise() || spec.pixels() == 1 || spec.dynamic ||
      spec.channels < fewest_channels) {
    return false;
  }
  const auto is_whole = [&](const TensorView& x) { return x.info().shape == spec.input.shape; };
  const auto whole = std::ranges::find_if(chain.inputs, is_whole);
  if (whole == chain.inputs.end()) return false;
  for (const TensorView& input : chain.inputs) {
    if (input.info().type != spec.input.type) return false;
    if (input != *whole && !suits_head(spec, input.info().shape)) return false;
  }
  const auto place = static_cast<MapStage::Source>(whole - chain.inputs.begin());
  std::iter_swap(chain.inputs.begin(), whole);
  for (MapStage& stage : chain.stages) {
    for (MapStage::Source& source : stage.sources)
      source = source == place ? MapStage::Source{0} : source == 0 ? place : source;
  }
  return true;
}

LayerPointer with_head(const Context& context, LayerPointer layer) {
  if (layer->spec().head.empty()) return layer;
  return std::make_unique<HeadedLayer>(context, std::move(layer));
}

}  // namespace ulna::cpu
