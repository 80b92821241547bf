#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "backends/cpu/kernels/resampling.hpp"
#include "backends/cpu/rules.hpp"
#include "base/data_type.hpp"
#include "ops/support/regions.hpp"
#include "ops/support/taps.hpp"

// Operators whose results are weighted sums of pixels that their operands choose.
namespace ulna::cpu {
namespace {

class Interpolate final : public CpuWorkload {
 public:
  Interpolate(const op::Interpolate& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        outer_(node.input_info().shape.elements(0, op.axis)),
        length_(node.input_info().shape[op.axis]),
        inner_(node.input_info().shape.elements() / outer_ / length_),
        points_(node.input_info(1).shape[0]),
        taps_(node.input_info(1).shape[1]),
        turns_(inner_ < kernels_.floats.lanes && outer_ > 1) {
    threads_ = target.threads_for(static_cast<double>(node.output_info().shape.elements()) *
                                  static_cast<double>(taps_) / 8);
    traits_.kernel = "interpolate";
    if (turns_) reserve_shares(4 * (length_ + points_) * inner_ * std::min(outer_, band));
    indices_offset_ = reserve_scratch(4 * points_ * taps_);
  }

 private:
  /// Lines that are turned together.
  static constexpr int64_t band = 32;

  void compute(const Operands& operands) const override {
    auto* indices = reinterpret_cast<int32_t*>(data_of(operands.scratch) + indices_offset_);
    const std::span stated(data_of<int64_t>(operands.inputs[1]), points_ * taps_);
    op::check_taps(stated, length_);
    std::ranges::transform(stated, indices, [](int64_t i) { return static_cast<int32_t>(i); });
    const kernels::Weighing weighing{.indices = indices,
                                     .weights = data_of<float>(operands.inputs[2]),
                                     .taps = taps_,
                                     .point_stride = taps_};
    const float* input = data_of<float>(operands.inputs[0]);
    auto* output = data_of<float>(operands.outputs[0]);
    if (turns_) {
      return parallel_for(
          operands.context, threads_, ceil_div(outer_, band), [&](int64_t task, int worker) {
            const int64_t first = task * band * inner_;
            run_turned(weighing, input + first * length_, std::min(band, outer_ - task * band),
                       output + first * points_, share_of(operands, worker));
          });
    }
    // Short enough to be shared between threads, and cancelled.
    const int64_t piece = std::min((int64_t{1} << 18) / (inner_ * taps_) + 1, points_);
    const int64_t pieces = ceil_div(points_, piece);
    parallel_for(operands.context, threads_, outer_ * pieces, [&](int64_t task, int /*worker*/) {
      const int64_t first = task % pieces * piece;
      kernels::Weighing part = weighing;
      part.pixels = input + task / pieces * length_ * inner_;
      part.channels = inner_;
      part.indices += first * taps_;
      part.weights += first * taps_;
      part.points = std::min(piece, points_ - first);
      part.sums = output + (task / pieces * points_ + first) * inner_;
      kernels_.resampling.weigh(part);
    });
  }

  /// Too few channels would leave most of each vector idle, so this turns lines into more of them.
  void run_turned(kernels::Weighing weighing, const float* from, int64_t lines, float* to,
                  std::byte* scratch) const {
    auto* turned = reinterpret_cast<float*>(scratch);
    weighing.pixels = turned;
    weighing.channels = inner_ * lines;
    weighing.points = points_;
    weighing.sums = turned + length_ * weighing.channels;
    kernels_.moves.transpose(
        {bytes_of(from), 4 * length_ * inner_, scratch, 4 * lines, lines, length_ * inner_});
    kernels_.resampling.weigh(weighing);
    kernels_.moves.transpose({bytes_of(weighing.sums), 4 * lines, bytes_of(to),
                              4 * points_ * inner_, points_ * inner_, lines});
  }

  const kernels::Kernels& kernels_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int64_t points_;
  int64_t taps_;
  bool turns_;
  size_t indices_offset_ = 0;
};

class Warp final : public CpuWorkload {
 public:
  Warp(const op::Warp& op, const NodeView& node, const Target& target)
      : kernels_(target.kernels->resampling),
        image_(node.input_info().shape),
        points_(node.input_info(1).shape.elements() / op.spatial_rank / image_[0]),
        locating_{.rank = op.spatial_rank, .taps = op::taps_of(op.filter), .fades = op.fades} {
    using Outside = kernels::Locating::Outside;
    if (op.outside == op::Warp::Outside::border) locating_.outside = Outside::border;
    if (op.outside == op::Warp::Outside::reflection) locating_.outside = Outside::reflection;
    for (int i = 0; i < op.spatial_rank; ++i) {
      const int64_t extent = image_[op.spatial_rank - i];
      const op::WarpAxis axis(op, extent);
      const auto narrow = [](double x) { return static_cast<float>(x); };
      locating_.axes[i] = {static_cast<int32_t>(extent), narrow(axis.shift),  narrow(axis.factor),
                           narrow(axis.margin),          narrow(axis.mirror), narrow(axis.period)};
      taps_ *= locating_.taps;
    }
    threads_ = target.threads_for(static_cast<double>(image_[0] * points_ * taps_) *
                                  (3 + static_cast<double>(image_.back()) / 8));
    traits_.kernel = "warp";
    reserve_shares(8 * taps_ * block);
  }

 private:
  static constexpr int64_t block = kernels::Locating::block;

  void compute(const Operands& operands) const override {
    const int64_t blocks = ceil_div(points_, block);
    parallel_ranges(operands.context, threads_, image_[0] * blocks, 1,
                    [&](int64_t first, int64_t count, int worker) {
                      for (int64_t i = first; i < first + count; ++i)
                        run_block(operands, i / blocks, i % blocks * block,
                                  share_of(operands, worker));
                    });
  }

  void run_block(const Operands& operands, int64_t image, int64_t first, std::byte* scratch) const {
    const int64_t point = image * points_ + first;
    kernels::Locating locating = locating_;
    locating.points = data_of<float>(operands.inputs[1]) + point * locating.rank;
    locating.count = std::min(block, points_ - first);
    locating.indices = reinterpret_cast<int32_t*>(scratch);
    locating.weights = reinterpret_cast<float*>(scratch) + taps_ * block;
    kernels_.locate(locating);
    kernels_.weigh(
        {.pixels = data_of<float>(operands.inputs[0]) + image * image_.elements(1, image_.rank()),
         .channels = image_.back(),
         .indices = locating.indices,
         .weights = locating.weights,
         .taps = taps_,
         .tap_stride = block,
         .points = locating.count,
         .point_stride = 1,
         .sums = data_of<float>(operands.outputs[0]) + point * image_.back()});
  }

  const kernels::ResamplingKernels& kernels_;
  Shape image_;
  /// In each image.
  int64_t points_;
  kernels::Locating locating_;
  int64_t taps_ = 1;
};

/// A pixel along one axis, and its weight.
using AxisTap = std::pair<int64_t, float>;

/// Collects the taps of one bin, and applies them whenever there are enough.
class BinTaps {
 public:
  static constexpr int64_t longest_column = 32;

  BinTaps(void (*kernel)(const kernels::Weighing&), const float* image, const Shape& shape)
      : kernel_(kernel),
        weighing_{.pixels = image, .channels = shape[3], .continues = true},
        width_(shape[2]) {}

  void begin(float* results) { weighing_.sums = results; }

  void add_column(std::span<const AxisTap> rows, AxisTap column) {
    if (weighing_.taps + rows.size() > indices_.size()) flush();
    size_t next = weighing_.taps;
    for (const auto& [row, weight] : rows) {
      indices_[next] = static_cast<int32_t>(row * width_ + column.first);
      weights_[next++] = weight * column.second;
    }
    weighing_.taps = static_cast<int64_t>(next);
  }

  void flush() {
    weighing_.indices = indices_.data();
    weighing_.weights = weights_.data();
    kernel_(weighing_);
    weighing_.taps = 0;
  }

 private:
  void (*kernel_)(const kernels::Weighing&);
  kernels::Weighing weighing_;
  int64_t width_;
  std::array<int32_t, 2 * longest_column> indices_{};
  std::array<float, 2 * longest_column> weights_{};
};

class PoolRegions final : public CpuWorkload {
 public:
  PoolRegions(const op::PoolRegions& op, const NodeView& node, const Target& target)
      : op_(op),
        image_(node.input_info().shape),
        regions_(node.input_info(1).shape[0]),
        index_type_(node.input_info(2).type),
        kernel_(averages() ? target.kernels->resampling.weigh
                           : target.kernels->resampling.weigh_greatest) {
    threads_ = target.threads_for(4 * static_cast<double>(node.output_info().shape.elements()));
    traits_.kernel = "pool regions";
    reserve_scratch(regions_ * sizeof(double));
  }

 private:
  bool is_sampled() const { return op_.kind != op::PoolRegions::Kind::maximum; }
  bool averages() const { return op_.kind == op::PoolRegions::Kind::sampled_average; }

  void compute(const Operands& operands) const override {
    const std::span images(data_of<double>(operands.scratch), regions_);
    load_elements(index_type_, data_of(operands.inputs[2]), images);
    const auto region_at = [&](int64_t index) {
      return op::Region(op_, image_, data_of<float>(operands.inputs[1]) + 4 * index);
    };
    for (int64_t i = 0; i < regions_; ++i) region_at(i).check(images[i]);
    parallel_for(operands.context, threads_, regions_, [&](int64_t index, int /*worker*/) {
      const op::Region region = region_at(index);
      const int64_t offset = static_cast<int64_t>(images[index]) * image_.elements(1, 4);
      BinTaps taps(kernel_, data_of<float>(operands.inputs[0]) + offset, image_);
      const int64_t line = op_.columns * image_[3];
      for (int64_t row = 0; row < op_.rows; ++row) {
        pool_row(operands.context, region, row, taps,
                 data_of<float>(operands.outputs[0]) + (index * op_.rows + row) * line);
      }
    });
  }

  /// Whether a bin's result is just the greatest of its taps. What misses the image counts as 0.
  bool has_only_taps(const op::RegionSide& side, int64_t cell) const {
    if (is_sampled()) return !averages() && side.all_inside(cell);
    const op::TapRange pixels = side.pixels(cell);
    return pixels.first < pixels.last;
  }

  /// A cell has whole pixels or samples, which this numbers.
  op::TapRange places_in(const op::RegionSide& side, int64_t cell) const {
    return is_sampled() ? op::TapRange{0, static_cast<int64_t>(side.samples())} : side.pixels(cell);
  }

  /// Calls `visit(tap)` for the taps of one of those.
  void visit_taps(const op::RegionSide& side, int64_t cell, int64_t place, auto visit) const {
    if (!is_sampled()) return visit(AxisTap{place, 1});
    if (const auto sample = side.sample(cell, static_cast<int>(place))) {
      for (const AxisTap& tap : *sample) visit(tap);
    }
  }

  void pool_row(const Context& context, const op::Region& region, int64_t row, BinTaps& taps,
                float* to) const {
    const int64_t channels = image_[3];
    std::fill_n(to, op_.columns * channels, 0.0F);
    for (int64_t cell = 0; has_only_taps(region.down, row) && cell < op_.columns; ++cell) {
      if (has_only_taps(region.across, cell))
        std::fill_n(to + cell * channels, channels, -HUGE_VALF);
    }
    const float share = averages() ? 1 / (region.down.samples() * region.across.samples()) : 1;
    std::array<AxisTap, BinTaps::longest_column> rows;
    for (auto [y, end] = places_in(region.down, row); y < end && !context.is_cancelled();) {
      size_t count = 0;
      for (; y < end && count + 2 <= rows.size(); ++y) {
        visit_taps(region.down, row, y,
                   [&](AxisTap tap) { rows[count++] = {tap.first, tap.second * share}; });
      }
      for (int64_t cell = 0; count > 0 && cell < op_.columns; ++cell) {
        taps.begin(to + cell * channels);
        for (auto [x, last] = places_in(region.across, cell); x < last; ++x) {
          visit_taps(region.across, cell, x,
                     [&](AxisTap tap) { taps.add_column(std::span(rows).first(count), tap); });
        }
        taps.flush();
      }
    }
  }

  op::PoolRegions op_;
  Shape image_;
  int64_t regions_;
  DataType index_type_;
  void (*kernel_)(const kernels::Weighing&);
};

WorkloadPointer make(const op::Interpolate& op, const NodeView& node, const Target& target) {
  const TensorInfo& input = node.input_info();
  if (input.type != DataType::float32 || input.shape[op.axis] > INT32_MAX) return make_plain(node);
  return std::make_unique<Interpolate>(op, node, target);
}

/// For images of floats whose pixels an int32 can count, and along each axis a float.
template <class Built, class Kind>
WorkloadPointer make_for_image(const Kind& op, const NodeView& node, const Target& target) {
  const auto& [type, shape, quantization] = node.input_info();
  const bool suits = type == DataType::float32 &&
                     shape.elements(1, shape.rank() - 1) <= INT32_MAX &&
                     *std::max_element(shape.begin() + 1, shape.end() - 1) <= 1 << 24;
  return suits ? std::make_unique<Built>(op, node, target) : make_plain(node);
}

}  // namespace

Rules sampling_rules() {
  return {rule_for<op::Interpolate>(make), rule_for<op::Warp>(make_for_image<Warp>),
          rule_for<op::PoolRegions>(make_for_image<PoolRegions>)};
}

}  // namespace ulna::cpu
