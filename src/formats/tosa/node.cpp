#include "formats/tosa/node.hpp"

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "graph/axes.hpp"

namespace ulna::tosa {

Term TosaNode::input(int index) const {
  return values[index].reinterpret({type(index)});
}

Term TosaNode::input(int index, int rank) const {
  lower::require_rank(operand(index).shape, rank, text("input {}", index));
  return input(index);
}

Term TosaNode::stored(int index, DataType type) const {
  return values[index].type() == type ? values[index] : values[index].reinterpret({type});
}

Term TosaNode::centered(int index, int zero_index, int rank) const {
  lower::require_rank(operand(index).shape, rank, text("input {}", index));
  const int32_t zero = zero_point(zero_index);
  if (type(index) != DataType::int8) return input(index);
  return values[index].reinterpret({DataType::int8, Quantization(1, zero)});
}

std::pair<Term, Term> TosaNode::pair() const {
  const Term first = input(0);
  return {first, input(1, first.rank())};
}

std::vector<int64_t> TosaNode::integers(int index, int64_t length) const {
  const Declaration& list = operand(index);
  check_model(list.shape == Shape{length}, "input {} has shape {}, and should have [{}]", index,
              list.shape, length);
  return list.integers(Context());
}

int32_t TosaNode::zero_point(int index) const {
  const int64_t whole = integers(index, 1).front();
  if (type(index) == DataType::int8) return static_cast<int32_t>(whole);
  double value = 0;
  load_elements(type(index), operand(index).data.get(Context()).bytes.data(), std::span(&value, 1));
  check_model(value == 0, "{} can't have zero point {}", operand(index).type, value);
  return 0;
}

int TosaNode::axis() const {
  const int axis = attributes().axis;
  check_model(axis >= 0 && axis < operand(0).shape.rank(), "{} has no axis {}", operand(0).shape,
              axis);
  return axis;
}

bool TosaNode::ignores_nan() const {
  if (!is_float(type())) return false;
  const NanMode mode = attributes().nan_mode;
  check_model(mode == NanMode::propagate || mode == NanMode::ignore,
              "its NaN mode should be PROPAGATE or IGNORE");
  return mode == NanMode::ignore;
}

DataType unsigned_type(DataType type) {
  if (type == DataType::int8) return DataType::uint8;
  return type == DataType::int16 ? DataType::uint16 : DataType::uint32;
}

}  // namespace ulna::tosa
