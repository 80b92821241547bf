#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/recurrent.hpp"
#include "backends/cpu/products/panels.hpp"
#include "backends/cpu/rules.hpp"
#include "ops/fixed_point/gates.hpp"

namespace ulna::cpu {
namespace {

/// The inputs of an `op::QuantizedLstm`.
struct LstmInput {
  enum : uint8_t {
    sums,
    hidden,
    cell,
    recurrent,
    peepholes,
    norm_scales,
    norm_biases,
    multipliers,
    projection,
    projection_bias,
  };
};

/// No vector has more elements of any of the cell's arrays.
constexpr int64_t cell_padding = 32;

kernels::FixedMultiplier as_fixed(fixed_point::Multiplier multiplier) {
  return {multiplier.mantissa, multiplier.exponent};
}

/// Rows of an int8 state, less its zero point, times the transpose of constant int8 weights.
class IntegerStateProduct {
 public:
  IntegerStateProduct(const NodeView& node, int input, int32_t zero_point, const Target& target)
      : dots_(target.kernels->bytes ? *target.kernels->bytes : target.kernels->shorts),
        depth_(node.input_info(input).shape[1]),
        panels_(dots_, node.input_info(input).shape[0], depth_) {
    const Weights weights{{DataType::int8, node.input_info(input).shape},
                          node.input(input).lazy_constant()};
    packed_ = packed_weights(node.context(), weights, {depth_, 1}, panels_, target);
    // Units of unsigned bytes hold 128 more than the stored values.
    const bool is_unsigned = dots_.numbers_per_unit == 4 && !dots_.signed_bytes;
    encoding_ = {.flip = static_cast<uint8_t>(dots_.signed_bytes ? 0 : 0x80), .zero_point = 128};
    corrections_ = corrections(weights, zero_point + (is_unsigned ? 128 : 0)).get(node.context());
  }

  int64_t staged_stride() const { return panels_.run_units() * kernels::unit_bytes; }

  void multiply(const kernels::InputRows& state, std::byte* staged, int32_t* sums,
                int64_t sum_stride) const {
    dots_.stage(
        {state.data, state.stride, staged, staged_stride(), state.count, depth_, encoding_});
    panels_.multiply(staged, staged_stride(), state.count, packed_.bytes.data(),
                     {.data = bytes_of(sums), .stride = sum_stride * kernels::unit_bytes});
  }

  /// From column `first` of one row of sums.
  kernels::IntegerProducts products(const int32_t* sums, int64_t first) const {
    return {sums + first, corrections_.as<int32_t>() + first};
  }

 private:
  static Constant corrections(const Weights& weights, int32_t zero_point) {
    const int64_t rows = weights.info.shape[0];
    const int64_t depth = weights.info.shape[1];
    const auto fill = [=](const Context& context, std::span<std::byte> bytes) {
      const Buffer source = weights.constant.get(context);
      std::ranges::fill(bytes, std::byte{0});
      for (int64_t row = 0; row < rows; ++row) {
        const int8_t* const first = source.as<int8_t>() + row * depth;
        reinterpret_cast<int32_t*>(bytes.data())[row] =
            static_cast<int32_t>(-zero_point * std::accumulate(first, first + depth, int64_t{0}));
      }
    };
    return Constant::derived(weights.constant.key().with("corrections", depth, zero_point),
                             (rows + cell_padding) * sizeof(int32_t), fill);
  }

  const kernels::DotKernels& dots_;
  int64_t depth_;
  Panels panels_;
  kernels::ByteEncoding encoding_;
  Buffer packed_;
  Buffer corrections_;
};

/// Each step waits for the last, so threads share the sequences of a batch, a band at a time.
class QuantizedLstmWorkload final : public CpuWorkload {
 public:
  QuantizedLstmWorkload(const op::QuantizedLstm& op, const NodeView& node, const Target& target)
      : op_(op),
        kernels_(target.kernels->recurrent.integers),
        target_(target),
        units_(node.input_info(LstmInput::cell).shape[1]),
        outputs_(node.input_info(LstmInput::hidden).shape[1]),
        stride_(round_up(std::max(units_, outputs_), cell_padding)),
        // A batch of one never moves.
        band_rows_(node.input_info().shape[1] == 1 ? 1 : 12),
        cell_exponent_(fixed_point::cell_exponent(node.input_info(LstmInput::cell).quantization)),
        hidden_zero_point_(node.input_info(LstmInput::hidden).quantization.zero_point()),
        to_inner_(as_fixed(fixed_point::quantize_multiplier(op.inner_multiplier))),
        to_hidden_(as_fixed(fixed_point::quantize_multiplier(op.projection_multiplier))),
        recurrent_(node, LstmInput::recurrent, hidden_zero_point_, target) {
    const Tensor multipliers = node.input(LstmInput::multipliers).constant();
    for (size_t gate = 0; gate < 4; ++gate)
      rescales_.emplace_back(&multipliers.values<float>()[4 * gate]);
    traits_ = {.kernel = "recurrent i8",
               .keeps = {LstmInput::recurrent, LstmInput::multipliers},
               .follows_extents = true};
    if (node.input_count() > LstmInput::projection) {
      projection_.emplace(node, LstmInput::projection, op.inner_zero_point, target);
      traits_.keeps.push_back(LstmInput::projection);
    }
    threads_ = band_rows_ == 1 ? 1 : target.threads;

    reserve_shares(stride_ * (4 * sizeof(int16_t) + band_rows_ * row_bytes) +
                   cell_padding * sizeof(int32_t));
  }

 private:
  enum Gate : uint8_t { admit, keep, candidate, output };

  /// The arrays that a band works in, each with a row of `stride_` for each sequence or gate.
  struct Band {
    int16_t* gates;
    int16_t* cell;
    int8_t* hidden;
    /// The output before its projection.
    int8_t* inner;
    std::byte* staged;
    /// Its rows are four times as long.
    int32_t* sums;
  };
  /// What a sequence needs in those, for each element of `stride_`.
  static constexpr int64_t row_bytes = 2 + 1 + 1 + 2 + 4 * 4;

  Band band_in(std::byte* memory) const {
    const auto place = [&]<class Element>(Element*& array, int64_t rows) {
      array = reinterpret_cast<Element*>(memory);
      memory += rows * stride_ * sizeof(Element);
    };
    Band band{};
    place(band.gates, 4);
    place(band.cell, band_rows_);
    place(band.hidden, band_rows_);
    place(band.inner, band_rows_);
    place(band.staged, 2 * band_rows_);
    place(band.sums, 4 * band_rows_);
    return band;
  }

  void compute(const Operands& operands) const override {
    const Shape& shape = operands.inputs[LstmInput::sums]->shape();
    const int64_t batch = shape[1];
    const double cycles = static_cast<double>(shape.elements()) * (8 + outputs_ / 16.0);
    const int threads = std::min(threads_, target_.threads_for(cycles));
    const int64_t rows = ceil_div(batch, round_up(ceil_div(batch, band_rows_), threads));
    parallel_for(operands.context, threads, ceil_div(batch, rows), [&](int64_t index, int worker) {
      const Range sequences{index * rows, std::min(rows, batch - index * rows)};
      run_band(operands, band_in(share_of(operands, worker)), sequences);
    });
  }

  void run_band(const Operands& operands, const Band& band, Range sequences) const {
    const Shape& shape = operands.inputs[LstmInput::sums]->shape();
    const auto store_hidden = [&](int8_t* to) {
      for (int64_t row = 0; row < sequences.count; ++row)
        std::copy_n(band.hidden + row * stride_, outputs_, to + (sequences.first + row) * outputs_);
    };
    for (int64_t row = 0; row < sequences.count; ++row) {
      const int64_t index = sequences.first + row;
      std::copy_n(data_of<int8_t>(operands.inputs[LstmInput::hidden]) + index * outputs_, outputs_,
                  band.hidden + row * stride_);
      std::copy_n(data_of<int16_t>(operands.inputs[LstmInput::cell]) + index * units_, units_,
                  band.cell + row * stride_);
    }
    for (int64_t time = 0; time < shape[0] && !operands.context.is_cancelled(); ++time) {
      const int32_t* const inputs = data_of<int32_t>(operands.inputs[LstmInput::sums]) +
                                    (time * shape[1] + sequences.first) * shape[2];
      recurrent_.multiply({bytes_of(band.hidden), stride_, sequences.count}, band.staged, band.sums,
                          4 * stride_);
      for (int64_t row = 0; row < sequences.count; ++row)
        step(operands, band, row, inputs + row * shape[2]);
      if (projection_) project(operands, band, sequences.count);
      store_hidden(data_of<int8_t>(operands.outputs[0]) + time * shape[1] * outputs_);
    }
    store_hidden(data_of<int8_t>(operands.outputs[1]));
    for (int64_t row = 0; row < sequences.count; ++row) {
      std::copy_n(band.cell + row * stride_, units_,
                  data_of<int16_t>(operands.outputs[2]) + (sequences.first + row) * units_);
    }
  }

  void step(const Operands& operands, const Band& band, int64_t row, const int32_t* inputs) const {
    const auto open = [&](Gate gate) {
      int16_t* const values = sum_gate(operands, band, row, inputs, gate);
      if (gate == candidate) {
        kernels_.tanh(values, values, units_, 3);
      } else {
        kernels_.sigmoid(values, values, units_);
      }
      return values;
    };
    int16_t* const cell = band.cell + row * stride_;
    const int32_t clip = op_.cell_clip > 0 ? op_.cell_clip : -INT16_MIN;
    kernels_.blend({units_, open(keep), op_.coupled ? nullptr : open(admit), open(candidate), cell,
                    cell_exponent_, std::max(-clip, INT16_MIN), std::min(clip, INT16_MAX)});
    kernels_.tanh(cell, band.gates, units_, 15 + cell_exponent_);
    kernels_.store_products(open(output), band.gates,
                            {.count = units_,
                             .multiplier = to_inner_,
                             .zero_point = op_.inner_zero_point,
                             .values = (projection_ ? band.inner : band.hidden) + row * stride_});
  }

  /// One gate in Q3.12, before its activation.
  int16_t* sum_gate(const Operands& operands, const Band& band, int64_t row, const int32_t* inputs,
                    Gate gate) const {
    const fixed_point::GateRescales& rescales = rescales_[gate];
    const int64_t first = gate * units_;
    int16_t* const sums = band.gates + gate * stride_;
    kernels_.sum_gate({units_, inputs + first,
                       recurrent_.products(band.sums + row * 4 * stride_, first),
                       data_of<int16_t>(operands.inputs[LstmInput::peepholes]) + first,
                       band.cell + row * stride_, sums, as_fixed(rescales.input),
                       as_fixed(rescales.recurrent), as_fixed(rescales.peephole)});
    if (!op_.normalizes) return sums;
    const kernels::Moments moments = kernels_.moments(sums, units_);
    const fixed_point::GateSpread spread(moments.sum, moments.sum_of_squares, units_, rescales);
    kernels_.normalize({units_, sums, spread.mean, as_fixed(spread.inverse_deviation),
                        data_of<int16_t>(operands.inputs[LstmInput::norm_scales]) + first,
                        data_of<int32_t>(operands.inputs[LstmInput::norm_biases]) + first,
                        as_fixed(rescales.norm)});
    return sums;
  }

  void project(const Operands& operands, const Band& band, int64_t rows) const {
    projection_->multiply({bytes_of(band.inner), stride_, rows}, band.staged, band.sums,
                          4 * stride_);
    const int32_t clip = op_.projection_clip > 0 ? op_.projection_clip : -INT8_MIN;
    for (int64_t row = 0; row < rows; ++row) {
      kernels_.store_projection(
          projection_->products(band.sums + row * 4 * stride_, 0),
          data_of<int32_t>(operands.inputs[LstmInput::projection_bias]),
          {outputs_, to_hidden_, hidden_zero_point_, std::max(-clip, INT8_MIN),
           std::min(clip, INT8_MAX), band.hidden + row * stride_});
    }
  }

  op::QuantizedLstm op_;
  const kernels::IntegerCellKernels& kernels_;
  Target target_;
  int64_t units_;
  int64_t outputs_;
  int64_t stride_;
  int64_t band_rows_;
  int cell_exponent_;
  int32_t hidden_zero_point_;
  kernels::FixedMultiplier to_inner_;
  kernels::FixedMultiplier to_hidden_;
  std::vector<fixed_point::GateRescales> rescales_;
  IntegerStateProduct recurrent_;
  std::optional<IntegerStateProduct> projection_;
};

Support check(const op::QuantizedLstm& /*op*/, const NodeView& node) {
  // No converter writes an integer cell whose weights a run computes.
  for (const size_t input : {LstmInput::recurrent, LstmInput::multipliers, LstmInput::projection}) {
    if (input < node.input_count() && !node.input(input).is_constant())
      return Support::no("takes only constant weights");
  }
  return Support::yes();
}

}  // namespace

Rules quantized_lstm_rules() {
  return {rule_for<op::QuantizedLstm>(construct<QuantizedLstmWorkload>, check)};
}

}  // namespace ulna::cpu
