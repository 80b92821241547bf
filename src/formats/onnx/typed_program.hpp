#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "formats/onnx/node.hpp"
#include "program/program.hpp"

namespace ulna::onnx {

using Slots = std::vector<Slot>;

/// What the file says of a value, beyond what its slot shows when it is traced.
struct SlotType {
  /// The type of its elements, if that is no core type.
  std::optional<DataType> carried{};
  Container container = Container::tensor;
  bool is_optional = false;
  DataType key_type = DataType::int64;

  /// Otherwise it is held as a sequence. See `is_held_as_sequence`.
  bool is_tensor() const { return container == Container::tensor && !is_optional; }
};

/// A program that is being written, and the instructions that no node of the file spells out. Each
/// comes from the latest `set_source`.
class TypedProgram : public Program {
 public:
  SlotType type_of(Slot slot) const;
  void set_type(Slot slot, const SlotType& type);
  bool has_strings() const { return has_strings_; }
  void require_tensors(std::span<const Slot> operands) const;

  void set_source(int32_t source) { source_ = source; }
  Slot constant(const Value& value, std::optional<DataType> carried = {}, std::string name = {});
  Slot constant(const Tensor& tensor);
  Slot compute(Slots operands, Lower lower, std::optional<DataType> carried = {});
  /// The result's type follows from the operands'.
  Slot on_sequence(const SequenceOp& op, Slots operands, std::string name = {});
  Slot item_of(Slot sequence, int64_t index);

  /// The same value as an optional one.
  Slot wrapped(Slot slot);
  /// The value of an optional one, which fails in a run where it is absent. Any other is left
  /// alone.
  Slot unwrapped(Slot slot);
  /// A boolean.
  Slot has_element(Slot slot);

 private:
  Slot position(int64_t index) { return constant(Tensor({}, std::vector{index})); }

  std::map<Slot, SlotType> types_;
  bool has_strings_ = false;
  int32_t source_ = -1;
};

}  // namespace ulna::onnx
