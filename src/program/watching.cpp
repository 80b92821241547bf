#include "program/watching.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/parse.hpp"

namespace ulna {
namespace {

void check_known(const std::string& name, const std::vector<std::string>& all) {
  if (!name.empty() && std::ranges::count(all, name) > 0) return;
  constexpr size_t most_suggested = 5;
  std::vector<std::string> similar;
  for (const std::string& other : all) {
    if (similar.size() < most_suggested && !other.empty() &&
        other.find(name) != std::string::npos) {
      similar.push_back(quote(other));
    }
  }
  fail(ErrorKind::invalid_argument, "the model has no tensor {}; {}", quote(name),
       similar.empty() ? "`ulna inspect --json` lists them" : "it has " + join(similar));
}

/// For a name such as "#12", unless a tensor is really called that.
Slot slot_by_index(const Program& program, std::string_view name) {
  if (!name.starts_with('#') || std::ranges::count(program.names.tensors, name) > 0)
    return Slot::none;
  const size_t index = parse_number<size_t>(name.substr(1)).value_or(SIZE_MAX);
  return index < program.listed_slots.size() ? program.listed_slots[index] : Slot::none;
}

std::span<const Slot> written_by(const Instruction& instruction, bool with_moves) {
  const bool computes = std::holds_alternative<instruction::Compute>(instruction) ||
                        std::holds_alternative<instruction::OnSequence>(instruction);
  return computes || with_moves ? slots_of(instruction).writes : std::span<const Slot>();
}

}  // namespace

Program with_watches(const Traceable& code, std::span<const std::string> names) {
  Program program = code.program;
  program.names = *code.names;
  std::unordered_set<std::string> wanted;
  std::multimap<Slot, std::string> numbered;
  for (const std::string& name : names) {
    if (!wanted.insert(name).second) continue;
    if (const Slot slot = slot_by_index(program, name); slot != Slot::none) {
      numbered.emplace(slot, name);
    } else {
      check_known(name, program.names.tensors);
    }
  }
  const auto watch = [&](Slot slot) {
    if (slot == Slot::none) return;
    const std::string& name = program.names.tensors[index_of(slot)];
    if (names.empty() ? !name.empty() && code.flow.is_needed(slot) : wanted.contains(name)) {
      program.instructions.emplace_back(instruction::Watch{slot, name});
    }
    for (auto [entry, end] = numbered.equal_range(slot); entry != end; ++entry)
      program.instructions.emplace_back(instruction::Watch{slot, entry->second});
  };

  program.instructions.clear();
  if (!names.empty()) {
    std::ranges::for_each(program.inputs, watch);
    for (size_t i = 0; i < program.slots.size(); ++i) {
      if (program.slots[i].initial.constant) watch(static_cast<Slot>(i));
    }
  }
  std::vector<size_t> new_places;
  for (const Instruction& instruction : code.program.instructions) {
    new_places.push_back(program.instructions.size());
    program.instructions.push_back(instruction);
    std::ranges::for_each(written_by(instruction, !names.empty()), watch);
  }
  new_places.push_back(program.instructions.size());
  for (size_t& label : program.labels) label = new_places[label];
  return program;
}

}  // namespace ulna
