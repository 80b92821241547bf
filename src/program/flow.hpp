#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "base/small_vector.hpp"
#include "program/program.hpp"

namespace ulna {

/// How values flow through a program, whatever its inputs. A `place` is the index of an
/// instruction, or their count for the program's end.
class Flow {
 public:
  /// Throws `invalid_model` if a slot or label is out of range, or a slot may be read unwritten.
  explicit Flow(const Program& program);

  /// Whether an output, a variable or a branch depends on the slot.
  bool is_needed(Slot slot) const { return slot != Slot::none && needed_[index_of(slot)]; }
  /// Whether the instruction at `place` jumps, watches, or writes a needed slot.
  bool is_needed_at(size_t place) const { return needed_places_[place]; }
  /// Whether the slot is a constant that nothing writes.
  bool is_fixed(Slot slot) const { return fixed_[index_of(slot)]; }
  /// Whether what the slot holds on reaching `place` may still be read.
  bool is_live(Slot slot, size_t place) const;

  bool is_in_loop(size_t place) const { return in_loop_[place]; }
  /// If a loop starts at `place`, the slots that one pass computes for the next, sorted. Else null.
  const std::vector<Slot>* carried_by_loop(size_t place) const;

  const std::vector<Slot>& variables() const { return variables_; }
  /// The slots that start each run as constants, but may be overwritten.
  const std::vector<Slot>& preset() const { return preset_; }

 private:
  /// A stretch of instructions that is entered only at its start, and left only at its end.
  struct BasicBlock {
    size_t start = 0;
    std::vector<size_t> predecessors{};
    std::vector<size_t> successors{};
    /// Sorted.
    std::vector<Slot> live_at_start{};
  };

  struct Access {
    size_t place;
    bool writes;
  };

  void find_needed(const Program& program);
  void find_accesses(const Program& program);
  void find_blocks(const Program& program);
  void find_liveness();
  void check_initialised(const Program& program);
  void find_loops(const Program& program);
  std::vector<Slot> find_carried(const Program& program, size_t first, size_t last) const;
  size_t block_at(size_t place) const;

  std::vector<bool> needed_;
  std::vector<bool> needed_places_;
  std::vector<bool> fixed_;
  /// For each slot, in the order of the instructions.
  std::vector<SmallVector<Access, 2>> accesses_;
  /// The last is empty, and stands for the program's end.
  std::vector<BasicBlock> blocks_;
  std::vector<bool> in_loop_;
  std::unordered_map<size_t, std::vector<Slot>> carried_;
  std::vector<Slot> variables_;
  std::vector<Slot> preset_;
};

}  // namespace ulna
