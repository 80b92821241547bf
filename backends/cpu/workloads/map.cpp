#include "backends/cpu/workloads/map.hpp"

#include "backends/cpu/loops.hpp"
#include "base/small_vector.hpp"

namespace ulna::cpu {
namespace {

class MapWorkload final : public CpuWorkload {
 public:
  MapWorkload(const Mapping& mapping, std::span<const TensorView> inputs, const NodeView& node,
              const Target& target)
      : kernel_(mapping.kernel),
        constants_(mapping.constants),
        inputs_(mapping.unary ? 1 : static_cast<int>(inputs.size())) {
    const TensorInfo& output = node.output_info();
    threads_ = target.threads_for(mapping.cycles * static_cast<double>(output.shape.elements()));
    traits_.kernel = mapping.table ? "table" : "map";
    if (mapping.table) {
      table_ = mapping.table.get(node.context());
      constants_.table = table_.bytes.data();
    }
    for (int i = inputs_; i < inputs.size(); ++i) {
      if (inputs[i].is_constant()) traits_.keeps.push_back(i);
    }

    std::array<Shape, Loops::max_operands> strides;
    for (int i = 0; i < inputs_; ++i) {
      const TensorInfo& input = inputs[i].info();
      strides[i] = broadcast_strides(input.shape, output.shape);
      for (int64_t& stride : strides[i]) stride *= size_of(input.type);
      if (input.shape == output.shape && size_of(input.type) == size_of(output.type)) {
        traits_.in_place.push_back(i);
      }
    }
    strides[inputs_] = dense_strides(output.shape, size_of(output.type));
    outer_ = Loops(output.shape, std::span(strides).first(inputs_ + 1));
    columns_ = outer_.take_innermost();
    rows_ = outer_.take_innermost();
    allow_strides(inputs, output.shape);
    join_short_rows();
  }

 private:
  /// Operands may be strided if each is whole, one row or one element, and the rows are long
  /// enough to fill vectors.
  void allow_strides(std::span<const TensorView> inputs, const Shape& shape) {
    if (shape.back() < 16 || shape.back() == shape.elements()) return;
    std::vector<int> whole;
    for (int i = 0; i < inputs_; ++i) {
      const Shape& input = inputs[i].info().shape;
      if (input == shape) {
        whole.push_back(i);
      } else if (input.elements() != input.back()) {
        return;
      }
    }
    traits_.strided_inputs = std::move(whole);
    traits_.strided_output = true;
    channels_ = shape.back();
    pixels_ = shape.elements() / channels_;
  }

  /// A few channels against one row of constants, as when an image is normalised, would leave most
  /// of each vector idle. So that row is repeated, and many pixels go through as one.
  void join_short_rows() {
    if (inputs_ != 2 || columns_.extent >= 32 || rows_.extent < 256) return;
    const auto is_dense = [&](int i) {
      return columns_.strides[i] != 0 && rows_.strides[i] == columns_.extent * columns_.strides[i];
    };
    repeated_ = is_dense(0) ? 1 : 0;
    if (!is_dense(1 - repeated_) || rows_.strides[repeated_] != 0) return;
    joined_rows_ = joined_bytes / (columns_.extent * columns_.strides[repeated_]) / 16 * 16;
  }

  void map_short_rows(const Operands& operands) const {
    outer_.for_each_block(
        operands.context, threads_, rows_, joined_rows_,
        [&](const Loops::Offsets& start, int64_t count) {
          kernels::Map map = block_of(operands, start, {count / joined_rows_, rows_.strides},
                                      joined_rows_ * columns_.extent);
          alignas(buffer_alignment) std::array<std::byte, joined_bytes> joined;
          const int64_t row_bytes = columns_.extent * columns_.strides[repeated_];
          for (int64_t row = 0; row < joined_rows_; ++row) {
            std::copy_n(map.inputs[repeated_].data, row_bytes, &joined[row * row_bytes]);
          }
          map.inputs[repeated_].data = joined.data();
          kernels::Map::Input& dense = map.inputs[1 - repeated_];
          dense.stride *= joined_rows_;
          map.output_stride *= joined_rows_;
          kernel_(map, constants_);

          dense.data += map.rows * dense.stride;
          map.output += map.rows * map.output_stride;
          map.rows = 1;
          map.columns = count % joined_rows_ * columns_.extent;
          kernel_(map, constants_);
        });
  }

  void compute(const Operands& operands) const override {
    if (channels_ > 0) {
      Loops::Axis pixels{pixels_};
      bool strided = false;
      const auto measure = [&](int i, const TensorHandle* handle) {
        pixels.strides[i] = row_stride(handle);
        strided = strided || pixels.strides[i] != channels_ * columns_.strides[i];
      };
      for (const int i : traits_.strided_inputs) measure(i, operands.inputs[i]);
      measure(inputs_, operands.outputs[0]);
      if (strided) return map_rows(operands, pixels, channels_);
    }
    if (joined_rows_ > 1) return map_short_rows(operands);
    if (rows_.extent > 1) return map_rows(operands, rows_, columns_.extent);
    outer_.for_each_block(operands.context, threads_, columns_, 64,
                          [&](const Loops::Offsets& start, int64_t count) {
                            kernel_(block_of(operands, start, {}, count), constants_);
                          });
  }

  void map_rows(const Operands& operands, const Loops::Axis& rows, int64_t columns) const {
    outer_.for_each_block(
        operands.context, threads_, rows, 1, [&](const Loops::Offsets& start, int64_t count) {
          kernel_(block_of(operands, start, {count, rows.strides}, columns), constants_);
        });
  }

  kernels::Map block_of(const Operands& operands, const Loops::Offsets& start,
                        const Loops::Axis& rows, int64_t columns) const {
    kernels::Map map{.rows = rows.extent,
                     .columns = columns,
                     .output = data_of(operands.outputs[0]) + start[inputs_],
                     .output_stride = rows.strides[inputs_]};
    for (int i = 0; i < inputs_; ++i) {
      map.inputs[i] = {data_of(operands.inputs[i]) + start[i], rows.strides[i],
                       columns_.strides[i] == 0};
    }
    return map;
  }

  static constexpr int64_t joined_bytes = 2048;

  kernels::MapKernel kernel_;
  kernels::MapConstants constants_;
  Buffer table_;
  /// The output comes after the inputs in the loops' strides.
  int inputs_;
  Loops outer_;
  Loops::Axis rows_;
  Loops::Axis columns_;
  /// Zero unless operands may be strided.
  int64_t channels_ = 0;
  int64_t pixels_ = 0;
  /// Zero unless short rows are joined. Then `repeated_` is the input that has only one.
  int64_t joined_rows_ = 0;
  int repeated_ = 0;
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

WorkloadPointer make_map_workload(const Mapping& mapping, const NodeView& node,
                                  const Target& target) {
  SmallVector<TensorView, kernels::Map::max_inputs> inputs;
  for (size_t i = 0; i < node.input_count(); ++i) inputs.push_back(node.input(i));
  return make_map_workload(mapping, inputs, node, target);
}

WorkloadPointer make_map_workload(const Mapping& mapping, std::span<const TensorView> inputs,
                                  const NodeView& node, const Target& target) {
  return std::make_unique<MapWorkload>(mapping, inputs, node, target);
}

}  // namespace ulna::cpu
