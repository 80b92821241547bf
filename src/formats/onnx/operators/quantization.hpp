#pragma once

#include <optional>

#include "formats/onnx/node_reader.hpp"

namespace ulna::onnx {

/// A scale and a zero point among a node's inputs. Constant ones become a `Quantization`, and the
/// others stay operands of the same formulas in floats.
class Scaling {
 public:
  /// The zero point follows the scale. Several scales run along `axis`: one for each index, or
  /// else a whole tensor of them with one for each `block` of indices.
  struct Layout {
    int scale = 0;
    int64_t axis = 1;
    int64_t block = 0;
  };

  Scaling(const NodeReader& reader, const Layout& layout);

  /// Labels the integers `x` so that they stand for floats, or else computes those.
  Term dequantize(const OnnxNode& node, Term x) const;
  /// Plain integers of the zero point's type, or of `type` if there is no zero point.
  Term quantize(const OnnxNode& node, Term x, DataType type) const;
  /// What `quantize` makes, if that is one scale known at load.
  std::optional<Encoding> encoding(DataType type) const;

 private:
  /// The quantisation of `x`, or none if it can't be a label.
  Quantization label(const OnnxNode& node, Term x) const;
  /// An input, shaped to broadcast over `x`.
  Term spread(const OnnxNode& node, int index, Term x) const;

  Layout layout_;
  int zero_point_;
  Quantization known_;
  std::optional<DataType> known_type_;
};

/// The result of DynamicQuantizeLinear.
struct DynamicQuantization {
  Term values;
  Term scale;
  Term zero_point;
};

DynamicQuantization quantize_dynamically(Term x);

}  // namespace ulna::onnx
