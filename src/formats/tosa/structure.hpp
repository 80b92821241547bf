#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/backend/ops.hpp>
#include <ulna/tensor.hpp>

// A TOSA graph as plain data: what the reader gives and the writer takes. Enumerators have the
// values that files store.

namespace ulna::tosa {

enum class Type : uint32_t {
  boolean = 1,
  int4,
  int8,
  int16,
  int32,
  int48,
  float32,
  float16,
  bfloat16,
  shape,
  float8_e4m3,
  float8_e5m2,
};

enum class Code : uint32_t {
  unknown,
  argmax,
  avg_pool2d,
  conv2d,
  conv3d,
  depthwise_conv2d,
  fft2d,
  matmul,
  max_pool2d,
  rfft2d,
  transpose_conv2d,
  clamp,
  erf,
  sigmoid,
  tanh,
  add,
  arithmetic_right_shift,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  intdiv,
  logical_and,
  logical_left_shift,
  logical_right_shift,
  logical_or,
  logical_xor,
  maximum,
  minimum,
  mul,
  pow,
  sub,
  table,
  abs,
  bitwise_not,
  ceil,
  clz,
  cos,
  exp,
  floor,
  log,
  logical_not,
  negate,
  reciprocal,
  rsqrt,
  sin,
  select,
  equal,
  greater,
  greater_equal,
  reduce_all,
  reduce_any,
  reduce_max,
  reduce_min,
  reduce_product,
  reduce_sum,
  concat,
  pad,
  reshape,
  reverse,
  slice,
  tile,
  transpose,
  gather,
  scatter,
  resize,
  cast,
  rescale,
  constant,
  identity,
  custom,
  cond_if,
  while_loop,
  variable,
  variable_write,
  variable_read,
  const_shape,
};

enum class NanMode : uint32_t { unset, propagate, ignore };
enum class ResizeMode : uint32_t { unset, nearest, bilinear };
enum class RoundingMode : uint32_t { unset, single_round, inexact_round, double_round };

/// Those of every operator. Each uses a few.
struct Attributes {
  int axis = 0;
  NanMode nan_mode = NanMode::unset;

  Shape kernel{};
  Shape stride{};
  Shape dilation{};
  /// Before and after, for each spatial axis in turn.
  Shape pad{};
  Type accumulator{};

  Bounds bounds{};
  bool round = false;
  Shape order{};
  ResizeMode mode = ResizeMode::unset;

  bool scale32 = false;
  RoundingMode rounding = RoundingMode::unset;
  bool per_channel = false;
  bool input_unsigned = false;
  bool output_unsigned = false;

  /// A custom operator's `domain:name`, and its options.
  std::string name{};
  std::vector<std::byte> options{};
};

/// A tensor, or a shape, which is a list of integers.
struct Declaration {
  std::string name;
  Type type{};
  Shape shape{};
  /// For the result of a CONST or CONST_SHAPE: its elements, as `storage_of(type)`.
  Constant data{};

  TensorInfo info() const;
  /// The elements of a constant.
  std::vector<int64_t> integers(const Context& context) const;
};

/// Operands are indices into `Block::tensors`.
struct Operator {
  Code code{};
  std::vector<int> inputs;
  std::vector<int> outputs;
  Attributes attributes{};
};

struct Block {
  std::vector<Declaration> tensors;
  /// Each comes after those that it reads.
  std::vector<Operator> operators;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// The tables of tosa.fbs that hold attributes.
enum class Fields : uint8_t {
  empty,
  axis,
  average_pool,
  max_pool,
  conv,
  transposed_conv,
  clamp,
  shift,
  extremum,
  transpose,
  resize,
  rescale,
  custom,
};

Fields fields_of(Code code);

/// Such as "int48".
std::string to_string(Type type);

/// How Ulna holds a type of the two profiles. 48-bit integers and shapes are int64.
DataType storage_of(Type type);

/// The bytes of each element in a file, where 48-bit integers are packed.
size_t stored_size(Type type);

inline bool is_constant(Code code) {
  return code == Code::constant || code == Code::const_shape;
}

}  // namespace ulna::tosa
