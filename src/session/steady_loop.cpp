#include "session/steady_loop.hpp"

#include <algorithm>
#include <optional>

namespace ulna {
namespace {

std::optional<int> output_taken_by(const Stage& stage, Slot slot) {
  const auto found = std::ranges::find(stage.results, slot, &Stage::Result::slot);
  return found == stage.results.end() ? std::nullopt : std::optional(found->output);
}

/// Whether its plan's results are all that differs from one pass to the next.
bool only_computes(const Stage& stage) {
  const auto stays = [](const Stage::Forward& forward) { return forward.from == forward.slot; };
  const auto takes_output = [](const Stage::Appended& append) {
    return std::holds_alternative<int>(append.item);
  };
  return stage.trims.empty() && stage.sequences.empty() &&
         std::ranges::all_of(stage.forwards, stays) &&
         std::ranges::all_of(stage.appends, takes_output);
}

}  // namespace

void SteadyLoop::run(const Context& context, const Pass& last, Environment& environment,
                     StoragePool& pool) {
  if (!has_settled(last, environment)) return;
  const Stage& stage = last.planned.stage;
  for (const Binding& result : last.results) {
    spare_.push_back(
        Binding::allocate(context, pool, result.info()).with_free_axes(result.free_axes()));
  }
  connect(context, last, environment);

  for (size_t side = 0;; side ^= 1) {
    context.check_cancelled();
    last.planned.plan->execute(context, inputs_[side], outputs_[side], nullptr, last.values);
    last.results.swap(spare_);
    for (const Stage::Appended& append : stage.appends)
      environment.change(append.list).append(context, pool, last.results[get<int>(append.item)]);
    const auto holds = [&](const Condition& condition) {
      return std::ranges::equal(outputs_[side][condition.output].bytes(), condition.elements);
    };
    if (!std::ranges::all_of(conditions_, holds)) break;
  }

  for (const auto& [slot, output] : stage.results) environment.bind(slot, last.results[output]);
  spare_.clear();
  for (std::vector<Tensor>& tensors : inputs_) tensors.clear();
  for (std::vector<Tensor>& tensors : outputs_) tensors.clear();
}

// A pass that has the same extents as the one before also gives results of the same shapes.
bool SteadyLoop::has_settled(const Pass& last, const Environment& environment) {
  const Stage& stage = last.planned.stage;
  if (!last.planned.plan || !only_computes(stage) || !stage.serves(environment, values_) ||
      !std::ranges::equal(values_, last.values))
    return false;
  conditions_.clear();
  for (const Guard& guard : stage.guards) {
    if (std::ranges::count(stage.appends, guard.slot, &Stage::Appended::list) > 0) return false;
    if (!guard.list && !guard.elements) continue;
    const std::optional<int> output = output_taken_by(stage, guard.slot);
    if (output && guard.list) return false;
    if (output) conditions_.push_back({*output, guard.elements->bytes});
  }
  return true;
}

void SteadyLoop::connect(const Context& context, const Pass& last, const Environment& environment) {
  const Stage& stage = last.planned.stage;
  for (const Binding& result : spare_) outputs_[0].push_back(*result.tensor());
  for (const Binding& result : last.results) outputs_[1].push_back(*result.tensor());
  for (const Slot slot : stage.inputs) {
    const std::optional<int> output = output_taken_by(stage, slot);
    for (size_t side = 0; side < 2; ++side) {
      inputs_[side].push_back(output ? outputs_[side ^ 1][*output]
                                     : environment[slot].elements(context));
    }
  }
}

}  // namespace ulna
