#include "program/flow.hpp"

#include <algorithm>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"

namespace ulna {
namespace {

using instruction::Compute;
using instruction::Jump;
using instruction::Move;
using instruction::Watch;

bool has_effect(const Instruction& instruction) {
  return std::holds_alternative<Jump>(instruction) || std::holds_alternative<Watch>(instruction);
}

void check_slots(const Program& program, std::span<const Slot> slots, bool may_omit) {
  for (const Slot slot : slots) {
    check_model(index_of(slot) < program.slots.size() || (may_omit && slot == Slot::none),
                "tensor {} is used, but there are only {}", static_cast<int32_t>(slot),
                program.slots.size());
  }
}

void check_ranges(const Program& program) {
  check_slots(program, program.inputs, false);
  check_slots(program, program.outputs, false);
  for (const Instruction& instruction : program.instructions) {
    const SlotUses operands = slots_of(instruction);
    const auto* jump = std::get_if<Jump>(&instruction);
    const bool may_omit = jump != nullptr || std::holds_alternative<Compute>(instruction);
    check_slots(program, operands.reads, may_omit);
    check_slots(program, operands.writes, may_omit);
    check_model(operands.source < std::ssize(program.names.nodes), "there is no node {}",
                operands.source);
    if (std::holds_alternative<Move>(instruction)) {
      check_model(operands.reads.size() == operands.writes.size(),
                  "{} tensors are passed where {} are expected", operands.reads.size(),
                  operands.writes.size());
    }
    if (jump != nullptr) {
      const auto label = static_cast<size_t>(jump->target);
      check_model(
          label < program.labels.size() && program.labels[label] <= program.instructions.size(),
          "a branch leads out of the model");
    }
  }
}

}  // namespace

Flow::Flow(const Program& program) {
  check_ranges(program);
  for (size_t i = 0; i < program.slots.size(); ++i) {
    if (program.slots[i].variable) variables_.push_back(static_cast<Slot>(i));
  }
  find_needed(program);
  find_accesses(program);
  find_blocks(program);
  find_liveness();
  check_initialised(program);
  find_loops(program);
}

void Flow::find_needed(const Program& program) {
  std::vector<Slot> pending = program.outputs;
  pending.insert(pending.end(), variables_.begin(), variables_.end());
  // What each slot is made from. The outputs of a node share one entry, which is followed once.
  std::vector<std::span<const Slot>> reads;
  std::vector<SmallVector<size_t, 1>> sources(program.slots.size());
  for (const Instruction& instruction : program.instructions) {
    const SlotUses operands = slots_of(instruction);
    if (has_effect(instruction)) pending.push_back(operands.reads.front());
    const bool pairwise = std::holds_alternative<Move>(instruction);
    if (!pairwise) reads.push_back(operands.reads);
    for (size_t i = 0; i < operands.writes.size(); ++i) {
      if (operands.writes[i] == Slot::none) continue;
      if (pairwise) reads.push_back(operands.reads.subspan(i, 1));
      sources[index_of(operands.writes[i])].push_back(reads.size() - 1);
    }
  }

  needed_.resize(program.slots.size());
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (slot == Slot::none || is_needed(slot)) continue;
    needed_[index_of(slot)] = true;
    for (const size_t source : sources[index_of(slot)]) {
      for (const Slot read : std::exchange(reads[source], {})) pending.push_back(read);
    }
  }
  for (const Instruction& instruction : program.instructions) {
    needed_places_.push_back(has_effect(instruction) ||
                             std::ranges::any_of(slots_of(instruction).writes,
                                                 [&](Slot slot) { return is_needed(slot); }));
  }
}

void Flow::find_accesses(const Program& program) {
  accesses_.resize(program.slots.size());
  for (const Program::SlotState& slot : program.slots) {
    fixed_.push_back(slot.initial.constant && !slot.variable);
  }
  for (const Slot slot : program.inputs) fixed_[index_of(slot)] = false;

  const auto note = [&](Slot slot, Access access) {
    if (!is_needed(slot)) return;
    accesses_[index_of(slot)].push_back(access);
    if (access.writes) fixed_[index_of(slot)] = false;
  };
  const size_t end = program.instructions.size();
  for (size_t place = 0; place < end; ++place) {
    const Instruction& instruction = program.instructions[place];
    if (!is_needed_at(place)) continue;
    const SlotUses operands = slots_of(instruction);
    const bool pairwise = std::holds_alternative<Move>(instruction);
    for (size_t i = 0; i < operands.reads.size(); ++i) {
      if (!pairwise || is_needed(operands.writes[i])) note(operands.reads[i], {place, false});
    }
    note(operands.updates, {place, false});
    for (const Slot slot : operands.writes) note(slot, {place, true});
  }
  for (const Slot slot : program.outputs) note(slot, {end, false});
  for (const Slot slot : variables_) note(slot, {end, false});
}

void Flow::find_blocks(const Program& program) {
  const size_t end = program.instructions.size();
  std::vector<bool> starts(end + 1);
  starts.front() = true;
  starts.back() = true;
  for (size_t place = 0; place < end; ++place) {
    if (const auto* jump = std::get_if<Jump>(&program.instructions[place])) {
      starts[place + 1] = true;
      starts[program.place_of(jump->target)] = true;
    }
  }
  for (size_t place = 0; place <= end; ++place) {
    if (starts[place]) blocks_.push_back({place});
  }

  const auto link = [&](size_t from, size_t to) {
    blocks_[from].successors.push_back(to);
    blocks_[to].predecessors.push_back(from);
  };
  for (size_t block = 0; block + 1 < blocks_.size(); ++block) {
    const auto* jump = std::get_if<Jump>(&program.instructions[blocks_[block + 1].start - 1]);
    if (jump != nullptr) link(block, block_at(program.place_of(jump->target)));
    if (jump == nullptr || jump->unless != Slot::none) link(block, block + 1);
  }
}

size_t Flow::block_at(size_t place) const {
  return std::ranges::upper_bound(blocks_, place, {}, &BasicBlock::start) - blocks_.begin() - 1;
}

// Walks back from each read to the writes that reach it, so the cost is that of the answer.
void Flow::find_liveness() {
  std::vector<Slot> settled_for(blocks_.size(), Slot::none);
  std::vector<size_t> pending;
  int64_t room = limits::expanded_bytes / sizeof(Slot);
  for (size_t index = 0; index < accesses_.size(); ++index) {
    const auto slot = static_cast<Slot>(index);
    if (is_fixed(slot)) continue;
    const auto settle = [&](size_t block, bool live) {
      if (std::exchange(settled_for[block], slot) != slot && live) pending.push_back(block);
    };
    for (const Access& access : accesses_[index]) settle(block_at(access.place), !access.writes);
    while (!pending.empty()) {
      BasicBlock& block = blocks_[pending.back()];
      pending.pop_back();
      check_supported(--room >= 0, "it keeps too many tensors across too many branches");
      block.live_at_start.push_back(slot);
      for (const size_t earlier : block.predecessors) settle(earlier, true);
    }
  }
}

bool Flow::is_live(Slot slot, size_t place) const {
  const std::span<const Access> accesses = accesses_[index_of(slot)];
  const auto next = std::ranges::lower_bound(accesses, place, {}, &Access::place);
  const size_t block = block_at(place);
  if (next != accesses.end() && block_at(next->place) == block) return !next->writes;
  return std::ranges::any_of(blocks_[block].successors, [&](size_t later) {
    return std::ranges::binary_search(blocks_[later].live_at_start, slot);
  });
}

void Flow::check_initialised(const Program& program) {
  const std::unordered_set<Slot> inputs(program.inputs.begin(), program.inputs.end());
  for (const Slot slot : blocks_.front().live_at_start) {
    const Program::SlotState& state = program.slots[index_of(slot)];
    if (state.variable || inputs.contains(slot)) continue;
    check_model(static_cast<bool>(state.initial.constant),
                "tensor {:?} is read before anything writes it",
                program.names.tensors[index_of(slot)]);
    preset_.push_back(slot);
  }
}

void Flow::find_loops(const Program& program) {
  std::unordered_map<size_t, size_t> last_of;
  for (size_t place = 0; place < program.instructions.size(); ++place) {
    if (const auto* jump = std::get_if<Jump>(&program.instructions[place])) {
      const size_t target = program.place_of(jump->target);
      if (target <= place) last_of[target] = place;
    }
  }
  in_loop_.resize(program.instructions.size() + 1);
  for (const auto& [first, last] : last_of) {
    std::fill_n(in_loop_.begin() + first, last - first + 1, true);
    carried_[first] = find_carried(program, first, last);
  }
}

// A value that the loop only passes round, as TFLite's loops do with weights, is not carried.
std::vector<Slot> Flow::find_carried(const Program& program, size_t first, size_t last) const {
  std::vector<Slot> pending;
  std::unordered_multimap<Slot, Slot> moves;
  for (size_t place = first; place <= last; ++place) {
    const SlotUses operands = slots_of(program.instructions[place]);
    if (std::holds_alternative<Move>(program.instructions[place])) {
      for (size_t i = 0; i < operands.reads.size(); ++i) {
        moves.emplace(operands.reads[i], operands.writes[i]);
      }
    } else {
      pending.insert(pending.end(), operands.writes.begin(), operands.writes.end());
    }
  }

  std::unordered_set<Slot> computed;
  std::vector<Slot> carried;
  while (!pending.empty()) {
    const Slot slot = pending.back();
    pending.pop_back();
    if (!is_needed(slot) || !computed.insert(slot).second) continue;
    if (is_live(slot, first)) carried.push_back(slot);
    for (auto [move, end] = moves.equal_range(slot); move != end; ++move) {
      pending.push_back(move->second);
    }
  }
  std::ranges::sort(carried);
  return carried;
}

const std::vector<Slot>* Flow::carried_by_loop(size_t place) const {
  if (!is_in_loop(place)) return nullptr;
  const auto found = carried_.find(place);
  return found == carried_.end() ? nullptr : &found->second;
}

}  // namespace ulna
