#include "backends/cpu/workloads/map.hpp"

#include <cstring>

#include "backends/cpu/loops.hpp"
#include "backends/cpu/workloads/map_program.hpp"
#include "base/fail.hpp"

namespace ulna::cpu {
namespace {

using kernels::Map;

/// The result's place in the loops' strides, after the inputs that have more than one element.
constexpr int result = Map::max_inputs;
constexpr int64_t joined_bytes = 2048;

/// How a step goes through operands of particular extents.
struct MapLoops {
  Loops outer;
  Loops::Axis rows;
  Loops::Axis columns;
  int threads = 1;
  /// Zero unless short rows are joined. Then `repeated` is the input that has only one.
  int64_t joined_rows = 0;
  int repeated = 0;
};

template <class Word>
bool holds_zero(const TensorHandle* handle) {
  const auto* words = data_of<const Word>(handle);
  const int64_t count = shape_of(handle).elements();
  // Only 0 gains a top bit by losing 1. In blocks, this becomes vector instructions.
  constexpr int64_t block = 32;
  Word found = 0;
  int64_t i = 0;
  for (; i + block <= count; i += block) {
    for (int64_t j = 0; j < block; ++j) found |= (words[i + j] - 1) & ~words[i + j];
  }
  for (; i < count; ++i) found |= (words[i] - 1) & ~words[i];
  return found >> (8 * sizeof(Word) - 1) != 0;
}

class MapWorkload final : public CpuWorkload {
 public:
  MapWorkload(const MapStages& stages, std::span<const TensorView> inputs, const NodeView& node,
              const Target& target)
      : program_(node.context(), stages),
        target_(target),
        shape_(node.output_info().shape),
        result_bytes_(stages.back().bytes),
        divides_(stages[0].mapping.divides) {
    traits_.kernel = stages.size() == 1 && stages[0].mapping.table ? "table" : "map";
    traits_.follows_extents = true;
    for (const MapStage& stage : stages) {
      cycles_ += stage.mapping.cycles;
      for (int i = 0; i < stage.source_count; ++i)
        inputs_ = std::max(inputs_, stage.sources[i] + 1);
    }
    std::array<const Shape*, Map::max_inputs> shapes{};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (i >= inputs_) {
        if (inputs[i].is_constant()) traits_.keeps.push_back(i);
        continue;
      }
      const TensorInfo& input = inputs[i].info();
      program_.input_bytes[i] = static_cast<int8_t>(size_of(input.type));
      if (input.shape == shape_ && program_.input_bytes[i] == result_bytes_) {
        traits_.in_place.push_back(i);
      }
      if (input.shape.elements() == 1) continue;
      shapes[walked_count_] = &input.shape;
      walked_[walked_count_++] = i;
    }
    loops_ = loops_for(shapes, shape_);
    if (!divides_) allow_strides(shapes);
  }

 private:
  using Shapes = std::span<const Shape* const, Map::max_inputs>;

  MapLoops loops_for(Shapes shapes, const Shape& output) const {
    std::array<Shape, Loops::max_operands> strides;
    strides.fill(Shape::filled(output.rank(), 0));
    for (int i = 0; i < walked_count_; ++i) {
      strides[i] = broadcast_strides(*shapes[i], output);
      for (int64_t& stride : strides[i]) stride *= program_.input_bytes[walked_[i]];
    }
    strides[result] = dense_strides(output, result_bytes_);
    MapLoops loops{Loops(output, strides)};
    loops.columns = loops.outer.take_innermost();
    loops.rows = loops.outer.take_innermost();
    loops.threads = target_.threads_for(cycles_ * static_cast<double>(output.elements()));
    if (walked_count_ == 2) join_short_rows(loops);
    return loops;
  }

  /// Operands may be strided if each is whole, one row or one element, and the rows are long
  /// enough to fill vectors.
  void allow_strides(Shapes shapes) {
    if (shape_.back() < 16 || shape_.back() == shape_.elements()) return;
    std::vector<int> whole;
    for (int i = 0; i < walked_count_; ++i) {
      if (*shapes[i] == shape_) {
        whole.push_back(walked_[i]);
        whole_[i] = true;
      } else if (shapes[i]->elements() != shapes[i]->back()) {
        return;
      }
    }
    traits_.strided_inputs = std::move(whole);
    traits_.strided_output = true;
  }

  /// A few channels against one row of constants, as when an image is normalised, would leave most
  /// of each vector idle. So that row is repeated, and many pixels go through as one.
  static void join_short_rows(MapLoops& loops) {
    const Loops::Axis& rows = loops.rows;
    const Loops::Axis& columns = loops.columns;
    if (columns.extent >= 32 || rows.extent < 256) return;
    const auto is_dense = [&](int i) {
      return columns.strides[i] != 0 && rows.strides[i] == columns.extent * columns.strides[i];
    };
    loops.repeated = is_dense(0) ? 1 : 0;
    const int64_t row_bytes = columns.extent * columns.strides[loops.repeated];
    if (!is_dense(1 - loops.repeated) || rows.strides[loops.repeated] != 0 || row_bytes == 0)
      return;
    loops.joined_rows = joined_bytes / row_bytes / 16 * 16;
  }

  void compute(const Operands& operands) const override {
    if (divides_) {
      const TensorHandle* divisors = operands.inputs[1];
      check_argument(!(result_bytes_ == 4 ? holds_zero<uint32_t> : holds_zero<uint64_t>)(divisors),
                     "an integer is divided by zero");
    }
    const Shape& shape = shape_of(operands.outputs[0]);
    if (shape == shape_) return map(operands, loops_);
    std::array<const Shape*, Map::max_inputs> shapes{};
    for (int i = 0; i < walked_count_; ++i) shapes[i] = &shape_of(operands.inputs[walked_[i]]);
    map(operands, loops_for(shapes, shape));
  }

  void map(const Operands& operands, const MapLoops& loops) const {
    if (traits_.strided_output) {
      const Shape& shape = shape_of(operands.outputs[0]);
      Loops::Axis pixels{shape.elements(0, shape.rank() - 1)};
      bool strided = false;
      for (int i = 0; i <= result; ++i) {
        if (i < result && !whole_[i]) continue;
        pixels.strides[i] =
            row_stride(i < result ? operands.inputs[walked_[i]] : operands.outputs[0]);
        strided |= pixels.strides[i] != shape.back() * loops.columns.strides[i];
      }
      if (strided) return map_rows(operands, loops, pixels, shape.back());
    }
    if (loops.joined_rows > 1) return map_short_rows(operands, loops);
    if (loops.rows.extent > 1) return map_rows(operands, loops, loops.rows, loops.columns.extent);
    loops.outer.for_each_block(operands.context, loops.threads, loops.columns, 64,
                               [&](const Loops::Offsets& start, int64_t count) {
                                 map_block(operands, block_of(operands, loops, start, {}, count));
                               });
  }

  void map_rows(const Operands& operands, const MapLoops& loops, const Loops::Axis& rows,
                int64_t columns) const {
    loops.outer.for_each_block(
        operands.context, loops.threads, rows, 1, [&](const Loops::Offsets& start, int64_t count) {
          map_block(operands, block_of(operands, loops, start, {count, rows.strides}, columns));
        });
  }

  void map_short_rows(const Operands& operands, const MapLoops& loops) const {
    const int64_t joined_rows = loops.joined_rows;
    const int64_t columns = loops.columns.extent;
    loops.outer.for_each_block(
        operands.context, loops.threads, loops.rows, joined_rows,
        [&](const Loops::Offsets& start, int64_t count) {
          Map map = block_of(operands, loops, start, {count / joined_rows, loops.rows.strides},
                             joined_rows * columns);
          alignas(buffer_alignment) std::array<std::byte, joined_bytes> joined;
          Map::Input& repeated = map.inputs[loops.repeated];
          const int64_t row_bytes = columns * loops.columns.strides[loops.repeated];
          for (int64_t row = 0; row < joined_rows; ++row) {
            std::memcpy(&joined[row * row_bytes], repeated.data, row_bytes);
          }
          repeated.data = joined.data();
          Map::Input& dense = map.inputs[1 - loops.repeated];
          dense.stride *= joined_rows;
          map.output_stride *= joined_rows;
          map_block(operands, map);

          dense.data += map.rows * dense.stride;
          map.output += map.rows * map.output_stride;
          map.rows = 1;
          map.columns = count % joined_rows * columns;
          map_block(operands, map);
        });
  }

  /// Its inputs are those that the loops walk.
  Map block_of(const Operands& operands, const MapLoops& loops, const Loops::Offsets& start,
               const Loops::Axis& rows, int64_t columns) const {
    Map map{.rows = rows.extent,
            .columns = columns,
            .output = data_of(operands.outputs[0]) + start[result],
            .output_stride = rows.strides[result]};
    for (int i = 0; i < walked_count_; ++i) {
      map.inputs[i] = {data_of(operands.inputs[walked_[i]]) + start[i], rows.strides[i],
                       loops.columns.strides[i] == 0};
    }
    return map;
  }

  void map_block(const Operands& operands, const Map& map) const {
    SmallVector<Map::Input, max_map_inputs> inputs(inputs_);
    for (int i = 0; i < inputs_; ++i) inputs[i] = {data_of(operands.inputs[i]), 0, true};
    for (int i = 0; i < walked_count_; ++i) inputs[walked_[i]] = map.inputs[i];
    program_.run(map, inputs);
  }

  MapProgram program_;
  Target target_;
  /// The result's when the step was made, and the loops for that.
  Shape shape_;
  MapLoops loops_;
  double cycles_ = 0;
  int8_t result_bytes_;
  bool divides_;
  /// How many inputs it reads, and which of them have more than one element.
  int inputs_ = 0;
  int walked_count_ = 0;
  std::array<int, Map::max_inputs> walked_{};
  /// Which of those have the result's shape, if operands may be strided.
  std::array<bool, Map::max_inputs> whole_{};
};

}  // namespace

Mapping float_mapping(const kernels::Kernels& kernels, std::string_view name,
                      const kernels::MapConstants& constants) {
  for (const kernels::FloatMap& map :
       std::span(kernels.float_maps.first, kernels.float_maps.count)) {
    if (map.name == name) return {map.kernel, map.cycles, constants};
  }
  return {};
}

WorkloadPointer make_map_workload(const MapStages& stages, const NodeView& node,
                                  const Target& target) {
  SmallVector<TensorView, max_map_inputs> inputs;
  for (size_t i = 0; i < node.input_count(); ++i) inputs.push_back(node.input(i));
  return std::make_unique<MapWorkload>(stages, inputs, node, target);
}

WorkloadPointer make_map_workload(const Mapping& mapping, std::span<const TensorView> inputs,
                                  const NodeView& node, const Target& target) {
  const MapStage stage{mapping,
                       {0, 1, 2},
                       static_cast<int8_t>(inputs.size()),
                       static_cast<int8_t>(size_of(node.output_info().type))};
  return std::make_unique<MapWorkload>(MapStages{stage}, inputs, node, target);
}

}  // namespace ulna::cpu
