#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "base/hash_map.hpp"
#include "program/traced_sequence.hpp"
#include "program/tracer.hpp"

namespace ulna {

/// The slots as one trace sees them. It records what the stage assumes of those that it reads, and
/// how it hands on those that it writes.
class TracedSlots {
 public:
  /// A value in the graph, a sequence of them, or whatever a slot held when the stage began. Moving
  /// the last about needs no guard, so a tensor that a stage only passes on may change shape
  /// freely.
  using Held = std::variant<ValueId, Slot, TracedSequence>;

  /// As for `TracedNode::set_trimmed_output`.
  struct Trim {
    Slot slot;
    ValueId padded;
    int axis;
    ValueId count;
  };

  TracedSlots(Builder& builder, const Traceable& code, const Environment& environment,
              Freedom& freedom);

  Held held(Slot slot);
  ValueId read(Slot slot);
  void write(Slot slot, Held content);
  void trim(const Trim& trim) { trims_.push_back(trim); }
  void forget_trims() { trims_.clear(); }
  /// Whether it holds a constant, or a list that is computed from extents. This assumes nothing.
  bool is_known(Slot slot);
  /// Null unless this stage made it. Valid until the next call.
  TracedSequence* sequence_in(Slot slot);
  /// A list gains its item only once the stage has run. False if the stage has written the list.
  bool append(const instruction::Append& append);
  /// Whether the instruction must wait for such a list.
  bool touches_appended(const Instruction& instruction) const;

  /// A value that only extents decide would be a constant if they were fixed. That is better than
  /// ending the stage, to plan what follows for each of its values.
  void require_fixed_if_foldable(ValueId value) const;
  /// The value as a constant, if its elements exist before the stage runs.
  std::optional<ValueId> specialise(ValueId value);
  /// The same, with a symbol for each element of a list of integers that could be an extent.
  std::optional<ValueId> specialise_list(ValueId value);

  /// Ends the stage before `place`, and finishes the builder.
  Trace finish(size_t place) &&;

 private:
  /// What the stage has done with a slot.
  struct History {
    std::optional<Held> written;
    /// What it held when the stage began, if that is in the graph.
    std::optional<ValueId> entered;
  };

  /// Brings what `slot` held when the stage began into the graph.
  ValueId enter(Slot slot);
  /// Replaces those of a slot's extents that move, and gives a bit for each.
  uint32_t put_symbols(Slot slot, std::span<Extent> extents);
  bool may_move(size_t symbol) const;
  Extent use_symbol(const MovingAxis& axis);
  ValueId list_like(const TensorInfo& info, const ExtentList& elements);
  ValueId add_list(Slot slot);
  ValueId add_input(Slot slot);

  int output_for(ValueId value);
  Stage::Operand operand_for(const Held& content);
  void hand_on(Slot slot, const Held& content);
  /// Makes now the constants that a run reads as tensors, or every run would fold them again.
  void pin_constants();

  Builder& builder_;
  const Traceable& code_;
  const Environment& environment_;
  Freedom& freedom_;
  std::shared_ptr<Symbols> symbols_;
  std::unordered_map<Slot, MovingAxes> moving_axes_;
  Stage stage_;

  HashMap<Slot, History> slots_;
  std::vector<Slot> write_order_;
  std::vector<Slot> consumed_;
  std::unordered_set<Slot> appended_;
  std::unordered_map<ValueId, size_t> guard_of_input_;
  /// What `specialise_list` has made of inputs.
  std::unordered_map<ValueId, ValueId> lists_;
  std::vector<Trim> trims_;
  ValueIds outputs_;
  std::unordered_map<ValueId, int> output_of_;
};

}  // namespace ulna
