#include <vector>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/products/layer_workload.hpp"
#include "backends/cpu/products/refilter.hpp"
#include "backends/cpu/rules.hpp"

// The outputs that share a position modulo the stride, a phase, meet the same taps. So a transposed
// convolution is an ordinary one with filters for every phase, whose results are then interleaved.

namespace ulna::cpu {
namespace {

constexpr int64_t most_phases = 1024;

/// One spatial axis. Output index `o` is phase `(o + padding) % stride` of the convolution's output
/// `(o + padding) / stride - first`.
struct Phases {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t padding;
  int64_t output;
  int64_t first;
  Slide slide;

  Phases(const Window& window, int axis, const NodeView& node)
      : size(window.size[axis]),
        stride(window.stride[axis]),
        dilation(window.dilation[axis]),
        padding(window.pad_before[axis]),
        output(node.output_info().shape[axis + 1]),
        first(floor_div(padding, stride)) {
    const int64_t taps = (window.reach(axis) - 1) / stride + 1;
    slide = {.input = node.input_info().shape[axis + 1],
             .output = floor_div(output - 1 + padding, stride) + 1 - first,
             .size = taps,
             .padding = taps - 1 - first};
  }

  /// The original tap that `tap` of the convolution is for `phase`, or -1.
  int64_t source(int64_t phase, int64_t tap) const {
    const int64_t distance = phase + (slide.size - 1 - tap) * stride;
    return distance % dilation == 0 && distance / dilation < size ? distance / dilation : -1;
  }
  int64_t phase_of(int64_t index) const {
    return index + padding - first * stride - place_of(index) * stride;
  }
  int64_t place_of(int64_t index) const { return floor_div(index + padding, stride) - first; }
};

/// The convolution's filters are ordered by group, then phase, then original filter.
struct PhaseFilters {
  Phases rows;
  Phases columns;
  int64_t groups;
  int64_t per_group;

  int64_t phases() const { return rows.stride * columns.stride; }
  int64_t count() const { return groups * phases() * per_group; }
  int64_t source(int64_t filter) const {
    return filter / (phases() * per_group) * per_group + filter % per_group;
  }

  Refiltering refiltering() const {
    const auto tap = [*this](int64_t filter, int64_t row, int64_t column) {
      const int64_t phase = filter / per_group % phases();
      const int64_t y = rows.source(phase / columns.stride, row);
      const int64_t x = columns.source(phase % columns.stride, column);
      return y < 0 || x < 0 ? -1 : y * columns.size + x;
    };
    return {
        Key{}.with("phases", rows.stride, rows.dilation, columns.stride, columns.dilation, groups),
        count(),
        rows.slide,
        columns.slide,
        [*this](int64_t filter) { return source(filter); },
        tap};
  }
};

class TransposedConv final : public CpuWorkload {
 public:
  TransposedConv(const LayerSpec& spec, const PhaseFilters& filters, const NodeView& node,
                 const Target& target)
      : runner_(node.context(), spec, target),
        pixel_bytes_(spec.filters * size_of(spec.output.type)) {
    traits_.kernel = runner_.layer().name();
    for (int i = 1; i < node.input_count(); ++i) traits_.keeps.push_back(i);
    reserve_scratch(spec.output.bytes());
    runner_offset_ = reserve_scratch(runner_.scratch_bytes());

    const auto size = static_cast<int64_t>(size_of(spec.output.type));
    const int64_t run = filters.per_group * size;
    const Shape from = dense_strides(spec.output.shape, size);
    const Shape to = dense_strides(node.output_info().shape, size);
    const Phases& rows = filters.rows;
    const Phases& columns = filters.columns;
    for (int64_t y = 0; y < std::min(rows.stride, rows.output); ++y) {
      for (int64_t x = 0; x < std::min(columns.stride, columns.output); ++x) {
        const Shape shape{spec.images, ceil_div(rows.output - y, rows.stride),
                          ceil_div(columns.output - x, columns.stride), filters.groups,
                          filters.per_group};
        const StridedCopy copy(shape, {from[0], from[1], from[2], filters.phases() * run, size},
                               {to[0], to[1] * rows.stride, to[2] * columns.stride, run, size},
                               size, target);
        const int64_t phase = rows.phase_of(y) * columns.stride + columns.phase_of(x);
        phases_.push_back({copy,
                           rows.place_of(y) * from[1] + columns.place_of(x) * from[2] + phase * run,
                           y * to[1] + x * to[2]});
      }
    }
  }

 private:
  struct Phase {
    StridedCopy copy;
    int64_t from;
    int64_t to;
  };

  void compute(const Operands& operands) const override {
    std::byte* scratch = data_of(operands.scratch);
    runner_.run(operands.context, Batch::of(operands.inputs[0]), {}, {scratch, pixel_bytes_},
                scratch + runner_offset_);
    for (const Phase& phase : phases_) {
      phase.copy(operands.context, scratch + phase.from, data_of(operands.outputs[0]) + phase.to);
    }
  }

  LayerRunner runner_;
  int64_t pixel_bytes_;
  size_t runner_offset_;
  std::vector<Phase> phases_;
};

Support check(const op::TransposedConv& op, const NodeView& node) {
  if (op.window.rank() != 2) return Support::no("has no kernel for three spatial axes");
  if (op.window.stride.elements() > most_phases || op.window.dilation.elements() > most_phases) {
    return Support::no("has no kernel for so large a stride or dilation");
  }
  if (base_spec(node, op.bounds, op.rounding).dynamic)
    return Support::no("takes only constant weights and a constant bias");
  return check_product(node);
}

WorkloadPointer make(const op::TransposedConv& op, const NodeView& node, const Target& target) {
  const PhaseFilters filters{{op.window, 0, node},
                             {op.window, 1, node},
                             op.groups,
                             node.output_info().shape[3] / op.groups};
  LayerSpec spec = base_spec(node, op.bounds, op.rounding);
  spec.images = node.input_info().shape[0];
  spec.groups = op.groups;
  spec = refiltered(std::move(spec), filters.refiltering());
  return std::make_unique<TransposedConv>(spec, filters, node, target);
}

}  // namespace

Rules transposed_conv_rules() {
  return {rule_for<op::TransposedConv>(make, check)};
}

}  // namespace ulna::cpu
