
#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

// Pools over regions of interest, which are known only at run time.

namespace ulna::onnx {
namespace {

using RegionKind = op::PoolRegions::Kind;

/// `corners` is [R, 4], and `images` [R] says which image of `x` each region is in.
Term pool_regions(const op::PoolRegions& pool, Term x, Term corners, Term images) {
  lower::require_rank(x.shape(), 4, "the input");
  check_supported(x.type() != DataType::float64, "float64 is not implemented");
  corners = corners.cast(DataType::float32).reshape({images.elements(), 4});
  const Term pixels = x.cast(DataType::float32).move_axis(1, -1);
  return pixels.apply(pool, {corners, images.flatten()}).move_axis(-1, 1).cast(x.type());
}

Lower roi_align(NodeReader& reader) {
  const bool half_pixel = reader.version() >= 16 &&
                          reader.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const op::PoolRegions pool{
      reader.choice<RegionKind>(
          "mode", {{"avg", RegionKind::sampled_average}, {"max", RegionKind::sampled_maximum}}),
      reader.real("spatial_scale", 1),
      half_pixel,
      reader.integer("sampling_ratio", 0),
      reader.positive("output_height", 1),
      reader.positive("output_width", 1)};
  return [=](const OnnxNode& node) {
    return pool_regions(pool, node.input(0), node.input(1), node.input(2));
  };
}

Lower max_roi_pool(NodeReader& reader) {
  const Shape grid(reader.integers("pooled_shape"));
  check_model(grid.rank() == 2, "its pooled_shape should have two extents");
  const op::PoolRegions pool{
      .scale = reader.real("spatial_scale", 1), .rows = grid[0], .columns = grid[1]};
  return [=](const OnnxNode& node) {
    return pool_regions(pool, node.input(0), node.input(1).slice(1, 1, 4), node.input(1).at(1, 0));
  };
}

}  // namespace

std::vector<Rule> region_rules() {
  return {
      Rule{"MaxRoiPool", 1, takes(2), max_roi_pool}.except("No float64"),
      Rule{"RoiAlign", 10, takes(3), roi_align}.except("No float64"),
  };
}

}  // namespace ulna::onnx
