#include "formats/tosa/call.hpp"

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/axes.hpp"

namespace ulna::tosa {

ValueId Call::input(int index) const {
  return reinterpret(b, values[index], {type(index)});
}

ValueId Call::input(int index, int rank) const {
  lower::require_rank(operand(index).shape, rank, text("input {}", index));
  return input(index);
}

ValueId Call::stored(int index, DataType type) const {
  return b.type(values[index]) == type ? values[index] : reinterpret(b, values[index], {type});
}

ValueId Call::centered(int index, int zero_index, int rank) const {
  lower::require_rank(operand(index).shape, rank, text("input {}", index));
  const int32_t zero = zero_point(zero_index);
  if (type(index) != DataType::int8) return input(index);
  return reinterpret(b, values[index], {DataType::int8, Quantization(1, zero)});
}

std::pair<ValueId, ValueId> Call::pair() const {
  const ValueId first = input(0);
  return {first, input(1, b.rank(first))};
}

std::vector<int64_t> Call::integers(int index, int64_t length) const {
  const Declaration& list = operand(index);
  check_model(list.shape == Shape{length}, "input {} has shape {}, and should have [{}]", index,
              list.shape, length);
  return list.integers();
}

int32_t Call::zero_point(int index) const {
  const int64_t whole = integers(index, 1).front();
  if (type(index) == DataType::int8) return static_cast<int32_t>(whole);
  double value = 0;
  load_elements(type(index), operand(index).data.get(Context()).bytes.data(), std::span(&value, 1));
  check_model(value == 0, "{} can't have zero point {}", operand(index).type, value);
  return 0;
}

int Call::axis() const {
  const int axis = attributes().axis;
  check_model(axis >= 0 && axis < operand(0).shape.rank(), "{} has no axis {}", operand(0).shape,
              axis);
  return axis;
}

bool Call::ignores_nan() const {
  if (!is_float(type())) return false;
  const NanMode mode = attributes().nan_mode;
  check_model(mode == NanMode::propagate || mode == NanMode::ignore,
              "its NaN mode should be PROPAGATE or IGNORE");
  return mode == NanMode::ignore;
}

ValueId reinterpret(Builder& b, ValueId x, const Encoding& encoding) {
  return b.encoding(x) == encoding ? x : b.add(op::Reshape{b.shape(x)}, {x}, encoding);
}

DataType unsigned_type(DataType type) {
  if (type == DataType::int8) return DataType::uint8;
  return type == DataType::int16 ? DataType::uint16 : DataType::uint32;
}

}  // namespace ulna::tosa
