#include <array>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"

// ONNX Runtime's operators that keep floats for their activations and quantise only their weights.

namespace ulna::onnx {
namespace {

int64_t read_bits(NodeReader& reader) {
  const int64_t bits = reader.integer("bits", 4);
  check_supported(bits == 2 || bits == 4 || bits == 8, "bits = {}", bits);
  return bits;
}

/// Gives each group of `bits` along the last axis a byte of its own, lowest first.
Term unpack(Term bytes, int64_t bits) {
  if (bits == 8) return bytes;
  check_model(bytes.type() == DataType::uint8, "packed values should be uint8, not {}",
              bytes.type());
  std::vector<double> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(static_cast<double>(shift));
  Shape shape = bytes.shape();
  shape[bytes.axis(-1)] *= std::ssize(shifts);
  return bytes.unsqueeze(-1)
      .apply(BinaryKind::shift_right, bytes.constant({std::ssize(shifts)}, shifts))
      .apply(BinaryKind::bitwise_and, (1 << bits) - 1)
      .reshape(shape);
}

/// `x` times the transpose of the float32 `weights`, plus an optional `bias`.
Term multiply_by_rows(Term x, Term weights, Term bias) {
  const Term y = project(x.rank() == 1 ? x.widen().unsqueeze(0) : x.widen(), weights,
                         bias ? bias.widen() : bias);
  return (x.rank() == 1 ? y.squeeze(0) : y).cast(x.type());
}

Lower mat_mul_n_bits(NodeReader& reader) {
  const int64_t depth = reader.positive("K");
  const int64_t columns = reader.positive("N");
  const int64_t block = reader.positive("block_size");
  const int64_t bits = read_bits(reader);
  reader.refuse_input(4, "g_idx");
  reader.expect("weight_prepacked", 0);
  // This allows arithmetic that is coarser than the input's, and never requires it.
  reader.ignore("accuracy_level");
  return [=](const OnnxNode& node) {
    const int64_t blocks = ceil_div(depth, block);
    const Term scales = node.input(2).widen().reshape({columns, blocks, 1});
    Term offsets =
        node.has_input(3) ? node.input(3).reshape({columns, -1}) : scales.scalar(1 << (bits - 1));
    if (!is_float(offsets.type())) offsets = unpack(offsets, bits).slice(1, 0, blocks);
    if (node.has_input(3)) offsets = offsets.cast(scales.type()).unsqueeze(2);

    const Term steps =
        unpack(node.input(1), bits).reshape({columns, blocks, block}).cast(scales.type());
    const Term weights = ((steps - offsets) * scales).reshape({columns, -1}).slice(1, 0, depth);
    return multiply_by_rows(node.input(0), weights, node.optional(5));
  };
}

// What each code of bitsandbytes' two formats stands for.
constexpr std::array<double, 16> float4_values{
    0, 1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
    0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
constexpr std::array<double, 16> normal4_values{
    -1,           -0.696192801, -0.525073051, -0.394917488,
    -0.284441382, -0.184773430, -0.091050036, 0,
    0.079580300,  0.160930201,  0.246112302,  0.337915242,
    0.440709829,  0.562617004,  0.722956836,  1};

Lower mat_mul_bnb4(NodeReader& reader) {
  const Shape shape{reader.positive("N"), reader.positive("K")};
  const int64_t block = reader.positive("block_size");
  const auto* const values = reader.flag("quant_type") ? &normal4_values : &float4_values;
  reader.expect("transB", 1);
  reader.expect("training_mode", 0);
  return [=](const OnnxNode& node) {
    // Here the first of two codes is in the high half of its byte.
    const Term pairs = unpack(node.input(1).reshape({-1, 1}), 4).slice(1, 1, 2, -1);
    const Term codes = pairs.flatten().slice(0, 0, shape.elements()).cast(DataType::int32);
    const Term scales = node.input(2).widen().reshape({ceil_div(codes.elements(), block), 1});
    const Term units = scales.constant({16}, *values).gather(0, codes);
    const Term blocks = units.pad(0, 0, scales.elements() * block - units.elements());
    const Term weights = (blocks.reshape({-1, block}) * scales).flatten();
    return multiply_by_rows(node.input(0), weights.slice(0, 0, shape.elements()).reshape(shape),
                            {});
  };
}

/// Dequantises only the rows that it gathers, so a large table stays small.
Lower gather_block_quantized(NodeReader& reader) {
  const int64_t gather_axis = reader.integer("gather_axis", 0);
  const int64_t block_axis = reader.integer("quantize_axis", 1);
  const int64_t block = reader.positive("block_size", 128);
  const int64_t bits = read_bits(reader);
  const bool packed = !is_4_bit(reader.operand(0).declared);
  return [=](const OnnxNode& node) {
    const Term table = node.input(0);
    const int rows = table.axis(gather_axis);
    const int axis = table.axis(block_axis);
    check_supported(rows != axis, "gathering along the quantised axis is not implemented");
    const Term indices = node.input(1);
    const auto gathered = [&](int index) {
      const Term x = node.input(index).gather(rows, indices);
      return packed && index != 2 ? unpack(x, bits) : x;
    };
    const Term steps = gathered(0).cast(DataType::float32);
    const int along = axis < rows ? axis : axis + indices.rank() - 1;
    const Term blocks = node.iota(steps.extent(along)) / node.integer(block);
    const auto spread = [&](int index) {
      return gathered(index).cast(DataType::float32).gather(along, blocks);
    };
    const Term offsets = node.has_input(3) ? spread(3) : steps.scalar(packed ? 1 << (bits - 1) : 0);
    return ((steps - offsets) * spread(2)).cast(node.input(2).type());
  };
}

/// ONNX Runtime also rounds the activations to 8 bits on the way. Here they keep their precision.
Lower dynamic_quantize_lstm(NodeReader& reader) {
  return [lstm = read_as("LSTM", reader)](const OnnxNode& node) {
    const auto weights = [&](int index, int scale) {
      const Shape layout{node.input(index).extent(0), 1, -1};
      const Term steps =
          Offset{node.input(index), node.input(scale + 1).reshape(layout)}.centered();
      return (steps.cast(DataType::float32) * node.input(scale).reshape(layout)).move_axis(1, 2);
    };
    return lstm(
        node.with_inputs({node.input(0), weights(1, 8), weights(2, 10), node.optional(3),
                          node.optional(4), node.optional(5), node.optional(6), node.optional(7)}));
  };
}

Lower q_embed_layer_normalization(NodeReader& reader) {
  return [embed = read_as("com.microsoft:EmbedLayerNormalization", reader)](const OnnxNode& node) {
    std::vector<Term> inputs{node.input(0), node.optional(1)};
    for (int index = 2; index < 7; ++index) {
      Term table = node.optional(index);
      if (table) {
        const auto scale = static_cast<float>(node.known(index + 6).number());
        table = table.relabel({scale, static_cast<int32_t>(node.known_integer(index + 11))});
      }
      inputs.push_back(table);
    }
    inputs.push_back(node.optional(7));
    return embed(node.with_inputs(std::move(inputs)));
  };
}

}  // namespace

std::vector<Rule> contrib_weight_rules() {
  return {
      {"com.microsoft:DynamicQuantizeLSTM", 1, takes(3, 12).gives(3), dynamic_quantize_lstm},
      {"com.microsoft:GatherBlockQuantized", 1, takes(3, 4), gather_block_quantized},
      {"com.microsoft:MatMulBnb4", 1, takes(3), mat_mul_bnb4},
      Rule{"com.microsoft:MatMulNBits", 1, takes(3, 6), mat_mul_n_bits}.except(
          "2, 4 or 8 bits; no g_idx"),
      {"com.microsoft:QEmbedLayerNormalization", 1, takes(1, 18).gives(2),
       q_embed_layer_normalization},
  };
}

}  // namespace ulna::onnx
