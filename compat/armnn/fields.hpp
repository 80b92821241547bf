#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include <armnn/Descriptors.hpp>
#include <flatbuffers/flatbuffers.h>

#include "base/arm_nn_codes.hpp"

// Writes the tables of Arm NN's files, given their fields in order.

namespace ulna::compat {

using FileBuilder = flatbuffers::FlatBufferBuilder;
using Written = flatbuffers::Offset<void>;
/// Writes a table, when its turn comes.
using Fields = std::function<Written(FileBuilder&)>;

/// A field as the file has it: a number, a struct, or the offset of what this has just written.
template <class Field>
auto stored(FileBuilder& /*file*/, const Field& field) {
  if constexpr (std::is_enum_v<Field> || std::is_same_v<Field, bool>) {
    return static_cast<uint8_t>(field);
  } else {
    return field;
  }
}

template <class Number>
Written stored(FileBuilder& file, const std::vector<Number>& list) {
  return file.CreateVector(list).Union();
}

uint8_t stored(FileBuilder& file, armnn::DataLayout layout);
uint8_t stored(FileBuilder& file, armnn::ResizeMethod method);
uint8_t stored(FileBuilder& file, armnn::UnaryOperation operation);
Written stored(FileBuilder& file, const std::string& words);
Written stored(FileBuilder& file, const armnn::Margins& margins);
Written stored(FileBuilder& file, const armnn::PermutationVector& axes);
Written stored(FileBuilder& file, const armnn::TensorShape& shape);
Written stored(FileBuilder& file, const armnn::TensorInfo& info);
/// An empty one is left out.
Written stored(FileBuilder& file, const Fields& table);
Written stored(FileBuilder& file, const std::vector<Fields>& tables);

template <class Value>
void add_field(FileBuilder& file, int index, const Value& value) {
  const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index));
  if constexpr (std::is_same_v<Value, Written>) {
    file.AddOffset(field, value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    file.AddElement(field, value);
  } else {
    file.AddStruct(field, &value);
  }
}

template <class... Field>
Fields table(Field... fields) {
  return [... fields = std::move(fields)](FileBuilder& file) {
    // What a table points to must be written before it.
    const std::tuple values{stored(file, fields)...};
    const flatbuffers::uoffset_t start = file.StartTable();
    int index = 0;
    std::apply([&](const auto&... value) { (add_field(file, index++, value), ...); }, values);
    return Written(file.EndTable(start));
  };
}

/// A table all of whose fields are tables.
Fields table_of(std::vector<Fields> fields);

}  // namespace ulna::compat
