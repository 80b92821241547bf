#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Where a matrix of weights has its elements, in elements.
struct WeightStrides {
  int64_t filter;
  int64_t depth;
};

/// The layout in which `DotKernels::gemm` reads weights: panels of a few vectors of filters.
///
/// A row of the input is `runs` runs of `run_length` numbers, each padded to whole units. Groups of
/// filters that are too few to fill a vector are merged into blocks, with zeros between them.
class Panels {
 public:
  struct Panel {
    Range filters;
    int64_t block;
    int64_t offset;
    int64_t bytes;
  };

  /// `group_run_length` is that of one group.
  Panels(const kernels::DotKernels& dots, int64_t filters, int64_t group_run_length,
         int64_t runs = 1, int64_t groups = 1);

  int64_t count() const { return blocks_ * per_block_; }
  Panel operator[](int64_t index) const;
  Range filters_of(Range panels) const {
    const int64_t first = (*this)[panels.first].filters.first;
    return {first, (*this)[panels.end() - 1].filters.end() - first};
  }
  int64_t bytes() const { return blocks_ * block_bytes_; }
  /// The numbers, and the units, in a run of one block.
  int64_t run_length() const { return merged_ * group_run_length_; }
  int64_t run_units() const { return ceil_div(run_length(), dots_->numbers_per_unit); }
  int tile_rows() const { return dots_->tile_rows[width_ / dots_->lanes - 1]; }
  int64_t width() const { return width_; }
  int64_t runs() const { return runs_; }
  /// The bytes that each filter has.
  int64_t filter_bytes() const { return filter_bytes_; }
  int64_t merged_groups() const { return merged_; }
  /// Names the layout.
  Key key(const Key& weights) const;

  /// Writes one panel of `to`. As int16, weights lose their zero points. As bytes they are signed
  /// and keep them, and so any room in a filter's units is filled with its zero point.
  void pack(int64_t index, const TensorInfo& info, const std::byte* weights, WeightStrides strides,
            const kernels::Moves& moves, std::byte* to) const {
    const Panel panel = (*this)[index];
    pack(panel, info, weights, strides, moves, to + panel.offset);
  }
  /// The same, with `to` as the panel's own start.
  void pack(const Panel& panel, const TensorInfo& info, const std::byte* weights,
            WeightStrides strides, const kernels::Moves& moves, std::byte* to) const;
  /// Adds 128 to each byte of a packed panel.
  void flip_signs(int64_t index, std::byte* packed) const;
  /// As `pack`, for the int16 weights of the panel's own filters. Their runs are whole units, and
  /// `strides.depth` apart.
  void pack_shorts(const Panel& panel, const int16_t* numbers, WeightStrides strides,
                   const kernels::Moves& moves, std::byte* to) const;

  /// Multiplies dense rows by all the panels, for a single run and group.
  void multiply(const std::byte* input, int64_t stride, int64_t rows, const std::byte* packed,
                const kernels::Results& results) const;

 private:
  /// The order in which the weights are first written.
  kernels::Packing first_packing() const;
  void pack_first(const Panel& panel, const TensorInfo& info, const std::byte* weights,
                  WeightStrides strides, const kernels::Moves& moves, std::byte* to) const;
  /// The units that each filter has for a run.
  int64_t packed_units() const;
  template <class Number, class Read>
  void pack_each(const Panel& panel, WeightStrides strides, Read read, std::byte* to) const;

  void pack_bytes(const Panel& panel, const TensorInfo& info, const std::byte* weights,
                  WeightStrides strides, const kernels::Moves& moves, std::byte* to) const;
  void pack_float16s(const Panel& panel, const std::byte* weights, WeightStrides strides,
                     const kernels::Moves& moves, std::byte* to) const;
  /// From `Packing::units`.
  void swap_pairs(const Panel& panel, std::byte* to) const;
  /// Puts the units of each row of `block` in a panel, from unit `first` of its filter on.
  void place_units(kernels::Block block, int64_t first, const kernels::Moves& moves) const;

  const kernels::DotKernels* dots_;
  int64_t runs_;
  int64_t group_run_length_;
  int64_t group_filters_;
  /// The groups in a block.
  int64_t merged_ = 1;
  int64_t blocks_;
  int64_t per_block_;
  /// The filters in each panel but a block's last.
  int64_t width_;
  int64_t filter_bytes_;
  int64_t block_bytes_;
};

int packing_threads(const Panels& panels, const Target& target);

/// Constant weights as panels, shared by every plan that lays them out alike.
Buffer packed_weights(const Context& context, const HeldWeights& weights, WeightStrides strides,
                      const Panels& panels, const Target& target, bool as_unsigned = false);

/// Reads the elements of 8-bit weights, less their zero points.
class CenteredWeights {
 public:
  CenteredWeights(const TensorInfo& info, const std::byte* data, int64_t filter)
      : data_(data),
        flip_(info.type == DataType::int8 ? 0x80 : 0),
        zero_point_(info.quantization.zero_point(filter) + flip_) {}

  int32_t operator[](int64_t index) const {
    return (std::to_integer<int32_t>(data_[index]) ^ flip_) - zero_point_;
  }

 private:
  const std::byte* data_;
  int32_t flip_;
  int32_t zero_point_;
};

}  // namespace ulna::cpu
