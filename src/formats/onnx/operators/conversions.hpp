#pragma once

#include <optional>

#include "formats/onnx/node_reader.hpp"

// To and from the types that are only carried. See `storage_type`.

namespace ulna::onnx {

/// The numbers that `x` stands for, in a core type. `carried` is nothing, or a narrow type.
Term decode(Term x, std::optional<DataType> carried);

/// The low bits of integers, as a narrow integer type.
Term wrap(Term x, DataType type);

/// How an operator rounds to floats of 8 bits or fewer.
class Narrowing {
 public:
  explicit Narrowing(NodeReader& reader);

  Term encode(Term x, DataType type) const;

 private:
  enum class Direction : uint8_t { up, down, nearest };

  Term encode_exponent(Term x) const;

  bool saturates_;
  /// Before opset 24, a type without negative zero had NaN for infinities even so.
  bool saturates_infinity_;
  Direction direction_;
};

}  // namespace ulna::onnx
