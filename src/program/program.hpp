#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <ulna/model.hpp>

#include "graph/graph.hpp"
#include "os/model_file.hpp"
#include "program/sequence_op.hpp"
#include "program/slot.hpp"
#include "program/traced_node.hpp"

namespace ulna {

/// A place in a program that instructions can jump to.
enum class Label : int32_t {};

namespace instruction {

/// A node of the file. Omitted operands are `Slot::none`.
struct Compute {
  LowerNode lower;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  /// From `Program::add_source`.
  int32_t source = -1;
};

/// Copies slots, all at once: arguments, results, and reads and writes of variables.
struct Move {
  std::vector<Slot> from;
  std::vector<Slot> to;
};

/// Extends `list` along its first axis by `item`, which has one axis fewer: a loop's scan output.
/// A list that is still empty takes its type and its other extents from `item`.
struct Append {
  Slot list = Slot::none;
  Slot item = Slot::none;
  int32_t source = -1;
};

/// Makes, changes or reads a sequence. No operand is omitted, and a sequence is the first.
struct OnSequence {
  SequenceOp op;
  std::vector<Slot> inputs;
  Slot output = Slot::none;
  int32_t source = -1;
};

/// Goes on at `target` if `unless` holds one false element, or always if that is `Slot::none`.
/// A loop is a jump backwards.
struct Jump {
  Label target{};
  Slot unless = Slot::none;
  int32_t source = -1;
};

/// Shows the caller what a slot holds. Importers make none.
struct Watch {
  Slot slot = Slot::none;
  std::string name;
};

}  // namespace instruction

using Instruction = std::variant<instruction::Compute, instruction::Move, instruction::Append,
                                 instruction::OnSequence, instruction::Jump, instruction::Watch>;

/// The slots that an instruction names. Some may be `Slot::none`.
struct SlotUses {
  std::span<const Slot> reads{};
  std::span<const Slot> writes{};
  /// Read, and then written.
  Slot updates = Slot::none;
  int32_t source = -1;
};

SlotUses slots_of(const Instruction& step);

/// Whether the slot of an input or output holds a sequence. A map is its keys and its values. An
/// optional is empty if it is absent, and otherwise its tensor, or any one tensor and then its
/// items.
inline bool is_held_as_sequence(const TensorSpec& spec) {
  return spec.container != Container::tensor || spec.is_optional;
}

/// A model, verified and independent of both its format and its input shapes. Importers flatten
/// branches, loops and calls into one list of instructions over slots. Tracing that list for given
/// inputs yields core graphs, one for each stretch whose shapes and branches are known in advance.
struct Program {
  struct SlotState {
    /// A constant's value, or a variable's initial value.
    Value initial;
    /// A variable keeps what a successful run leaves in it for the next run.
    bool variable = false;
    /// Which variable it is, in every signature of the file.
    Key identity{};
    /// Set if what it holds only carries this type.
    std::optional<DataType> carried{};
  };

  Slot add_slot(std::string name);
  Slot add_constant(std::string name, TensorInfo info, Constant constant);
  /// Without an `identity`, no other signature shares it.
  Slot add_variable(std::string name, TensorInfo info, Constant initial,
                    const Key& identity = Key::unique());
  int32_t add_source(SourceNode node);
  Label add_label();
  /// Puts `label` before the next instruction to be added.
  void place(Label label);

  const Value& initial(Slot slot) const { return slots[static_cast<size_t>(slot)].initial; }
  /// What the slot of an input holds, for a tensor of this shape.
  TensorInfo input_info(size_t index, const Shape& shape) const;
  /// The index of the instruction at `label`.
  size_t place_of(Label label) const { return labels[static_cast<size_t>(label)]; }

  /// For `Model`, which makes empty and repeated names unique.
  std::string format;
  std::vector<TensorSpec> input_specs;
  std::vector<TensorSpec> output_specs;
  std::vector<std::string> signatures;
  std::map<std::string, int> operators;
  /// Under `LoadOptions::allow_unsupported`, one reason for each thing that is refused. If there
  /// are any, only the members above need be right.
  std::vector<std::string> unsupported;

  /// Null if the file has none. Lists that are too short are filled up.
  std::function<Metadata(MetadataPart)> read_metadata;
  /// For `Model::tensors`. Null if the format has no such list.
  std::function<std::vector<TensorSpec>()> list_tensors;
  /// The slot of each of those, unless it has none.
  std::vector<Slot> listed_slots;
  /// Whether the user may give an input another shape than its fixed one.
  bool resizes_inputs = false;
  /// Whether quantised slots hold tensors that the file itself declares as floats.
  bool defers_dequantization = false;
  /// The strings of the file. Null unless it works with strings.
  std::shared_ptr<const StringTable> strings;
  /// The external data that it names, by those names.
  NamedFiles data_files;
  /// Which of `signatures` this is. Empty if it is none of them.
  std::string signature;
  /// The program of another signature, to run on this one's variables. Null if the format has none.
  std::function<Program(const std::string& name)> with_signature;

  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Instruction> instructions;

  /// Indexed by slot, as is `names.tensors`.
  std::vector<SlotState> slots;
  SourceNames names;
  /// The index of the instruction at each label.
  std::vector<size_t> labels;
};

}  // namespace ulna
