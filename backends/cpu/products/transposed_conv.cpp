#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/products/dynamic_operands.hpp"
#include "backends/cpu/products/layer_workload.hpp"
#include "backends/cpu/products/refilter.hpp"
#include "backends/cpu/rules.hpp"

// The outputs that share a position modulo the stride, a phase, meet the same taps. So a transposed
// convolution is an ordinary one with filters for every phase, whose results are then interleaved.
// Or it is one for each phase, which then needs no zeros to fill out its window.

namespace ulna::cpu {
namespace {

constexpr int64_t most_phases = 1024;

/// One spatial axis, and some of its phases. Output index `o` is phase `(o + padding) % stride` of
/// the convolution's output `(o + padding) / stride - first`.
struct Phases {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t padding;
  int64_t output;
  int64_t first;
  int64_t first_phase = 0;
  int64_t count = stride;
  /// The convolution's last tap is this many strides into the original window.
  int64_t skipped = 0;
  Slide slide{};

  /// All of them.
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

  /// Just that of output `index`, which is less than the stride, with no more taps than it has.
  Phases only(int64_t index) const {
    Phases one = *this;
    one.first_phase = phase_of(index);
    one.count = 1;
    one.first += place_of(index);
    int64_t begin = 0;
    int64_t end = slide.size;
    while (end - begin > 1 && one.source(0, begin) < 0) ++begin;
    while (end - begin > 1 && one.source(0, end - 1) < 0) --end;
    one.skipped = slide.size - end;
    one.slide.output = ceil_div(output - index, stride);
    one.slide.size = end - begin;
    one.slide.padding -= begin + place_of(index);
    return one;
  }

  /// The original tap that `tap` of the convolution is for one of these phases, or -1.
  int64_t source(int64_t phase, int64_t tap) const {
    const int64_t distance = first_phase + phase + (skipped + slide.size - 1 - tap) * stride;
    return distance % dilation == 0 && distance / dilation < size ? distance / dilation : -1;
  }
  bool has_every_tap() const { return dilation == 1 && source(count - 1, 0) >= 0; }

  int64_t phase_of(int64_t index) const {
    return index + padding - (first + place_of(index)) * stride - first_phase;
  }
  int64_t place_of(int64_t index) const { return floor_div(index + padding, stride) - first; }
  /// The first outputs of all the phases are below this.
  int64_t starts() const { return std::min(stride, output); }
  bool has(int64_t index) const { return phase_of(index) >= 0 && phase_of(index) < count; }
};

/// The convolution's filters are ordered by group, then phase, then original filter.
struct PhaseFilters {
  Phases rows;
  Phases columns;
  int64_t groups;
  int64_t per_group;

  int64_t phases() const { return rows.count * columns.count; }
  bool has_every_tap() const { return rows.has_every_tap() && columns.has_every_tap(); }
  int64_t source(int64_t filter) const {
    return filter / (phases() * per_group) * per_group + filter % per_group;
  }

  Refiltering refiltering() const {
    const auto tap = [*this](int64_t filter, int64_t row, int64_t column) {
      const int64_t phase = filter / per_group % phases();
      const int64_t y = rows.source(phase / columns.count, row);
      const int64_t x = columns.source(phase % columns.count, column);
      return y < 0 || x < 0 ? -1 : y * columns.size + x;
    };
    Key key = Key{}.with("phases", groups);
    for (const Phases* axis : {&rows, &columns})
      key = key.with(axis->stride, axis->dilation, axis->first_phase, axis->count);
    return {key,
            groups * phases() * per_group,
            rows.slide,
            columns.slide,
            [*this](int64_t filter) { return source(filter); },
            tap,
            has_every_tap()};
  }
};

/// The convolution for some phases, and the way of its results to the output.
class PhaseLayer {
 public:
  PhaseLayer(const LayerSpec& spec, const PhaseFilters& filters, const NodeView& node,
             const Target& target)
      : runner_(node.context(), spec, target),
        pixel_bytes_(spec.filters * size_of(spec.output.type)) {
    if (spec.dynamic) dynamic_.emplace(runner_.layer(), node, target);
    const auto size = static_cast<int64_t>(size_of(spec.output.type));
    const int64_t run = filters.per_group * size;
    const Shape from = dense_strides(spec.output.shape, size);
    const Shape to = dense_strides(node.output_info().shape, size);
    const Phases& rows = filters.rows;
    const Phases& columns = filters.columns;
    for (int64_t y = 0; y < rows.starts(); ++y) {
      for (int64_t x = 0; rows.has(y) && x < columns.starts(); ++x) {
        if (!columns.has(x)) continue;
        if (filters.phases() == 1 && is_evenly_spaced(filters, spec.images)) {
          output_offset_ = x * to[2];
          pixel_bytes_ = columns.stride * to[2];
          return;
        }
        const Shape shape{spec.images, ceil_div(rows.output - y, rows.stride),
                          ceil_div(columns.output - x, columns.stride), filters.groups,
                          filters.per_group};
        const StridedCopy copy(shape, {from[0], from[1], from[2], filters.phases() * run, size},
                               {to[0], to[1] * rows.stride, to[2] * columns.stride, run, size},
                               size, target);
        const int64_t phase = rows.phase_of(y) * columns.count + columns.phase_of(x);
        copies_.push_back({copy,
                           rows.place_of(y) * from[1] + columns.place_of(x) * from[2] + phase * run,
                           y * to[1] + x * to[2]});
      }
    }
    results_bytes_ = whole_lines(spec.output.bytes());
  }

  /// Whether all the pixels of a phase are, so that a layer can write them in place.
  static bool is_evenly_spaced(const PhaseFilters& filters, int64_t images) {
    const Phases& columns = filters.columns;
    return filters.rows.stride == 1 &&
           (images * filters.rows.output == 1 || columns.output % columns.stride == 0);
  }

  std::string name() const { return runner_.layer().name(); }
  uint64_t scratch_bytes() const {
    return dynamic_offset() + (dynamic_ ? dynamic_->scratch_bytes() : 0);
  }

  void run(const Operands& operands) const {
    std::byte* scratch = data_of(operands.scratch);
    std::byte* output = data_of(operands.outputs[0]);
    runner_.run(operands.context, Batch::of(operands.inputs[0]), {},
                {copies_.empty() ? output + output_offset_ : scratch, pixel_bytes_},
                scratch + results_bytes_,
                dynamic_ ? dynamic_->fill(operands, scratch + dynamic_offset()) : DynamicTables());
    for (const PhaseCopy& phase : copies_)
      phase.copy(operands.context, scratch + phase.from, output + phase.to);
  }

 private:
  struct PhaseCopy {
    StridedCopy copy;
    int64_t from;
    int64_t to;
  };

  uint64_t dynamic_offset() const { return whole_lines(results_bytes_ + runner_.scratch_bytes()); }

  LayerRunner runner_;
  std::optional<DynamicLayout> dynamic_;
  int64_t pixel_bytes_;
  int64_t output_offset_ = 0;
  uint64_t results_bytes_ = 0;
  /// None if the layer writes in place.
  std::vector<PhaseCopy> copies_;
};

/// Whether each phase has enough filters to fill vectors, and gains by being alone.
bool pays_to_split(const PhaseFilters& filters, const LayerSpec& spec) {
  constexpr int64_t most_layers = 64;
  constexpr int64_t wide_panel = 16;
  if (filters.phases() > most_layers) return false;
  if (filters.per_group == 1 && filters.groups == spec.channels) return spec.channels >= 8;
  if (!filters.has_every_tap()) return filters.per_group >= wide_panel;
  return filters.per_group >= 2 * wide_panel && PhaseLayer::is_evenly_spaced(filters, spec.images);
}

class TransposedConv final : public CpuWorkload {
 public:
  TransposedConv(const op::TransposedConv& op, const NodeView& node, const Target& target) {
    LayerSpec spec = base_spec(node, op.bounds, op.rounding);
    spec.images = node.input_info().shape[0];
    spec.groups = op.groups;
    const PhaseFilters all{
        {op.window, 0, node}, {op.window, 1, node}, op.groups, spec.filters / op.groups};
    uint64_t scratch_bytes = 0;
    const auto add = [&](const PhaseFilters& filters) {
      layers_.push_back(std::make_unique<PhaseLayer>(refiltered(spec, filters.refiltering()),
                                                     filters, node, target));
      scratch_bytes = std::max<uint64_t>(scratch_bytes, layers_.back()->scratch_bytes());
    };
    if (pays_to_split(all, spec)) {
      for (int64_t y = 0; y < all.rows.starts(); ++y) {
        for (int64_t x = 0; x < all.columns.starts(); ++x)
          add({all.rows.only(y), all.columns.only(x), all.groups, all.per_group});
      }
    } else {
      add(all);
    }
    traits_.kernel = layers_[0]->name();
    for (int i = 1; i < node.input_count(); ++i) {
      if (!spec.dynamic.contains(i)) traits_.keeps.push_back(i);
    }
    reserve_scratch(scratch_bytes);
  }

 private:
  void compute(const Operands& operands) const override {
    for (const auto& layer : layers_) layer->run(operands);
  }

  std::vector<std::unique_ptr<PhaseLayer>> layers_;
};

Support check(const op::TransposedConv& op, const NodeView& node) {
  if (op.window.rank() != 2) return Support::no("has no kernel for three spatial axes");
  if (op.window.stride.elements() > most_phases || op.window.dilation.elements() > most_phases) {
    return Support::no("has no kernel for so large a stride or dilation");
  }
  return check_product(node);
}

}  // namespace

Rules transposed_conv_rules() {
  return {rule_for<op::TransposedConv>(construct<TransposedConv>, check)};
}

}  // namespace ulna::cpu
