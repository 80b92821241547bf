#include <algorithm>

#include "base/data_type.hpp"
#include "graph/moving_elements.hpp"
#include "session/interpreter.hpp"

// Planning ahead of the first run. A wrong guess costs only time: each stage has guards, and the
// weights that it packs serve the right one too.

namespace ulna {
namespace {

/// Unlike any extent of a layer, which a symbol would be taken to equal.
constexpr int64_t likely_count = 101;
/// Enough for a loop to begin, to go on and to end.
constexpr int most_visits = 3;

Tensor filled_with(const TensorInfo& info, int64_t value) {
  const Tensor tensor(info);
  const std::vector<int64_t> values(tensor.size(), value);
  store_elements(info.type, std::span(values), tensor.mutable_bytes().data());
  return tensor;
}

/// A shape or a branch may depend on a short list, so that gets elements.
Binding stand_in(const TensorInfo& info) {
  if (!could_hold_extents(info)) return Binding(Value{info});
  return Binding(filled_with(info, is_integer(info.type) ? likely_count : 1));
}

}  // namespace

bool Interpreter::rehearse(const Context& context, std::span<const Shape> shapes,
                           const Variables& variables, Planning planning) {
  planning_ = planning;
  bind_initial_values(variables);
  for (size_t i = 0; i < shapes.size(); ++i)
    bind_input(i, unless_sequence(i, stand_in(code_.program.input_info(i, shapes[i]))));

  bool began = false;
  std::set<const PlannedStage*> met;
  std::vector<int> visits(code_.program.instructions.size());
  std::vector<std::pair<size_t, Environment>> paths{{0, environment_}};
  while (!paths.empty()) {
    std::optional<size_t> place = paths.back().first;
    environment_ = std::move(paths.back().second);
    paths.pop_back();
    while (place && *place < visits.size() && visits[*place]++ < most_visits) {
      place = pretend(context, *place, met, paths);
      began |= place.has_value();
    }
  }
  return began;
}

std::optional<size_t> Interpreter::pretend(
    const Context& context, size_t place, std::set<const PlannedStage*>& met,
    std::vector<std::pair<size_t, Environment>>& others) try {
  enter_loop(context, place);
  const Instruction& next = code_.program.instructions[place];
  if (std::holds_alternative<instruction::Watch>(next)) return std::nullopt;
  if (sequence_reader_at(place) != nullptr) {
    read_sequence(context, place, {});
    return place + 1;
  }

  const auto planned =
      stages_.get(context, {place, environment_, planning_, nullptr, true}, values_);
  const Stage& stage = planned->stage;
  if (stage.cut_short) return std::nullopt;
  for (const Guard& guard : stage.guards) {
    if (!guard.elements || guard.info.type != DataType::boolean) continue;
    const Binding opposite(filled_with(guard.info, 0));
    if (std::ranges::equal(opposite.tensor()->bytes(), guard.elements->bytes)) continue;
    others.emplace_back(place, environment_).second.bind(guard.slot, opposite);
  }

  if (!met.insert(planned.get()).second) return std::nullopt;

  results_.clear();
  for (const PlannedStage::Output& output : planned->outputs)
    results_.push_back(stand_in(output.info_at(values_)).with_free_axes(output.free_axes()));
  for (const Stage::Trim& trim : stage.trims) {
    const int64_t room = results_[trim.output].info().shape[trim.axis];
    results_[trim.count] = Binding(filled_with({DataType::int64}, std::min(room, likely_count)));
  }
  update_slots(context, stage, {});
  for (const Stage::Appended& append : stage.appends) {
    TensorInfo list = environment_[append.list].info();
    list.shape[0] = likely_count;
    environment_.bind(append.list, Binding(Value{list}));
  }
  return stage.next;
} catch (const MustBeFixed&) {
  return std::nullopt;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::cancelled) throw;
  handed_on_.clear();
  operands_.clear();
  return std::nullopt;
}

}  // namespace ulna
