#include <array>
#include <optional>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/block_matrix.hpp"

// ONNX Runtime's operators that keep floats for their activations and quantise only their weights.

namespace ulna::onnx {
namespace {

int read_bits(NodeReader& reader) {
  const int64_t bits = reader.integer("bits", 4);
  check_supported(bits == 2 || bits == 4 || bits == 8, "bits = {}", bits);
  return static_cast<int>(bits);
}

int64_t read_extent(NodeReader& reader, std::string_view name) {
  const int64_t extent = reader.integer(name);
  check_model(extent >= 0, "its attribute {:?} can't be {}", name, extent);
  return extent;
}

/// A matrix of `rows` from packed codes, in any shape. Its zero points are packed likewise, or are
/// floats, or are omitted and so lie in the middle of the range.
BlockMatrix packed_matrix(const op::BlockFormat& format, int64_t rows, Term codes, Term scales,
                          Term zero_points) {
  const Shape blocks{rows, format.blocks()};
  if (!zero_points) {
    zero_points = codes.scalar(1 << (format.bits - 1));
  } else if (is_float(zero_points.type())) {
    zero_points = zero_points.reshape(blocks);
  } else {
    const Term fields = zero_points.reshape({rows, ceil_div(blocks[1], 8 / format.bits)});
    zero_points = unpack_fields(fields, format.bits).slice(1, 0, blocks[1]);
  }
  return {format, codes.reshape({rows, blocks[1], format.block_bytes()}), scales.reshape(blocks),
          zero_points.cast(DataType::float32)};
}

Lower mat_mul_n_bits(NodeReader& reader) {
  const op::BlockFormat format{read_bits(reader), reader.positive("block_size"),
                               read_extent(reader, "K")};
  const int64_t columns = read_extent(reader, "N");
  reader.refuse_input(4, "g_idx");
  reader.expect("weight_prepacked", 0);
  // The levels between allow 16-bit floats, and never require them.
  const int64_t level = reader.integer("accuracy_level", 0);
  check_supported(level >= 0 && level <= 4, "accuracy_level = {}", level);
  const auto precision = level == 4 ? op::InputPrecision::int8_blocks : op::InputPrecision::floats;
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term bias = node.optional(5);
    check_model(!bias || bias.shape() == Shape{columns}, "its bias should have shape [{}]",
                columns);
    const BlockMatrix matrix =
        packed_matrix(format, columns, node.input(1), node.input(2), node.optional(3));
    return matrix.multiply(x, precision) + (bias ? bias.cast(x.type()) : bias);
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
    const Term pairs = unpack_fields(node.input(1).reshape({-1, 1}), 4).slice(1, 1, 2, -1);
    const Term codes = pairs.flatten().slice(0, 0, shape.elements()).cast(DataType::int32);
    const Term scales = node.input(2).widen().reshape({ceil_div(codes.elements(), block), 1});
    const Term units = scales.constant({16}, *values).gather(0, codes);
    const Term blocks = units.pad(0, 0, scales.elements() * block - units.elements());
    const Term weights = (blocks.reshape({-1, block}) * scales).flatten();
    const Term x = node.input(0);
    const Term y = project(x.rank() == 1 ? x.widen().unsqueeze(0) : x.widen(),
                           weights.slice(0, 0, shape.elements()).reshape(shape));
    return (x.rank() == 1 ? y.squeeze(0) : y).cast(x.type());
  };
}

/// The table of a GatherBlockQuantized, if it is a constant matrix whose rows are whole blocks.
std::optional<BlockMatrix> table_in_blocks(const OnnxNode& node, bool packed, int bits,
                                           int64_t block) {
  const Term table = node.input(0);
  if (table.rank() != 2 || !table.is_constant() || node.input(2).rank() != 2) return std::nullopt;
  if (!packed) return BlockMatrix::of_integers(table, {4, block}, node.input(2), node.optional(3));
  const op::BlockFormat format{bits, block, table.extent(1) * (8 / bits)};
  if (table.type() != DataType::uint8 || format.depth % block != 0 || block % (8 / bits) != 0) {
    return std::nullopt;
  }
  return packed_matrix(format, table.extent(0), table, node.input(2), node.optional(3));
}

/// Dequantises only the rows that it gathers, so a large table stays small.
Lower gather_block_quantized(NodeReader& reader) {
  const int64_t gather_axis = reader.integer("gather_axis", 0);
  const int64_t block_axis = reader.integer("quantize_axis", 1);
  const int64_t block = reader.positive("block_size", 128);
  const int bits = read_bits(reader);
  const bool packed = !reader.operand(0).carried;
  return [=](const OnnxNode& node) {
    const Term table = node.input(0);
    const int rows = table.axis(gather_axis);
    const int axis = table.axis(block_axis);
    check_supported(rows != axis, "gathering along the quantised axis is not implemented");
    const Term indices = node.input(1);
    if (const auto matrix = rows == 0 ? table_in_blocks(node, packed, bits, block) : std::nullopt) {
      return matrix->dequantize(indices);
    }

    const auto gathered = [&](int index) {
      const Term x = node.input(index).gather(rows, indices);
      return packed && index != 2 ? unpack_fields(x, bits) : x;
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
      {"com.microsoft:GatherBlockQuantized", 1, takes(3, 4), gather_block_quantized},
      {"com.microsoft:MatMulBnb4", 1, takes(3), mat_mul_bnb4},
      Rule{"com.microsoft:MatMulNBits", 1, takes(3, 6), mat_mul_n_bits}.except(
          "2, 4 or 8 bits; no g_idx"),
      {"com.microsoft:QEmbedLayerNormalization", 1, takes(1, 18).gives(2),
       q_embed_layer_normalization},
  };
}

}  // namespace ulna::onnx
