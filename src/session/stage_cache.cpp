#include "session/stage_cache.hpp"

#include <algorithm>
#include <mutex>

#include "backends/built_in.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "passes/passes.hpp"
#include "runtime/capacities.hpp"
#include "runtime/registry.hpp"
#include "runtime/runtime.hpp"

namespace ulna {
namespace {

/// What a planned node holds with its step and its handles, as measured, and a fifth more.
constexpr size_t held_per_node = 2560;
/// Inputs have few patterns of extents that are equal, 0 or 1, unless there are many free ones.
constexpr size_t max_remembered_axes = 256;

bool declares(const BackendEntry& entry, std::string_view kind, int version = 1) {
  return std::ranges::any_of(entry.operators, [&](const OperatorVersion& known) {
    return known.kind == kind && known.version >= version;
  });
}

/// Whether the first back end that multiplies matrices also has operators of this kind.
bool comes_with_products(const Runtime& runtime, std::string_view wanted) {
  for (const BackendEntry& entry : runtime.backends()) {
    if (declares(entry, wanted)) return true;
    if (declares(entry, op::MatMul::name)) return false;
  }
  return false;
}

bool is_unknown_to(const Runtime& runtime, const Node& node) {
  // The formula of one of these is short, and better than leaving a device for the next back end.
  const bool stays = node.is<op::Warp>() || node.is<op::Interpolate>();
  for (const BackendEntry& entry : runtime.backends()) {
    // Any other back end does better with a formula than the oracle does with the operator.
    if (entry.id == "reference" && &entry != &runtime.backends().front()) continue;
    if (declares(entry, node.op.kind(), node.op.version(node.inputs.size()))) return false;
    if (stays && declares(entry, op::Gather::name)) return true;
  }
  return true;
}

void find_destinations(const Traceable& code, PlannedStage& planned) {
  std::unordered_map<Slot, PlannedStage::Output*> output_for;
  for (const auto& [slot, index] : planned.stage.results)
    output_for[slot] = &planned.outputs[index];
  const auto direct = [&](std::span<const Slot> slots, auto destination) {
    for (size_t i = slots.size(); i-- > 0;) {
      if (output_for.contains(slots[i])) output_for[slots[i]]->*destination = i;
    }
  };
  direct(code.program.outputs, &PlannedStage::Output::model_output);
  direct(code.flow.variables(), &PlannedStage::Output::variable);
}

}  // namespace

TensorInfo PlannedStage::Output::info_at(FormulaValues values) const {
  if (!moving) return info;
  bytes_at(values, info.type, *moving);
  return with_shape(info, moving->at(values));
}

Axes PlannedStage::Output::free_axes() const {
  Axes axes;
  for (int axis = 0; moving && axis < moving->rank(); ++axis) {
    if ((*moving)[axis].moves()) axes.insert(axis);
  }
  return axes;
}

StageCache::StageCache(const Traceable& code, const Options& options, CacheFolder weights)
    : code_(code),
      exact_(options.exact),
      weights_(std::move(weights)),
      runtime_(make_runtime(options, built_in_backends())) {}

bool StageCache::takes_moving_extents() const {
  return runtime_->takes_moving_extents();
}

std::shared_ptr<const PlannedStage> StageCache::get(const Context& context, const Wanted& wanted,
                                                    std::vector<int64_t>& values) {
  if (auto cached = find(wanted, values)) return cached;
  const auto lock = planning_.lock(context);
  if (auto cached = find(wanted, values)) return cached;
  const double start = wanted.profiler != nullptr ? wanted.profiler->now() : 0;
  auto planned = std::make_shared<const PlannedStage>(plan_in_any_room(context, wanted));
  if (Profiler* profiler = wanted.profiler) {
    profiler->add({.kind = ProfileEvent::Kind::planning,
                   .name = "plan",
                   .step = profiler->step(),
                   .start = start,
                   .duration = profiler->now() - start,
                   .origin = join(planned->fixed_by)});
  }
  keep(wanted, planned);
  values.clear();
  if (planned->stage.symbols) planned->stage.serves(wanted.environment, values);
  leave_room(context);
  return planned;
}

std::shared_ptr<const PlannedStage> StageCache::find(const Wanted& wanted,
                                                     std::vector<int64_t>& values) {
  const std::scoped_lock lock(mutex_);
  Stages& stages = stages_[wanted.place];
  const auto found = std::ranges::find_if(stages, [&](const auto& planned) {
    return (wanted.planning != Planning::exact || !planned->stage.symbols) &&
           planned->stage.serves(wanted.environment, values);
  });
  if (found == stages.end()) return nullptr;
  older_weight_ += stages.front()->weight - (*found)->weight;
  std::rotate(stages.begin(), found, found + 1);
  return stages.front();
}

void StageCache::keep(const Wanted& wanted, const std::shared_ptr<const PlannedStage>& planned) {
  // A real run has the elements that a stage which was cut short lacked, and gets further. And a
  // back end that declined a node at guessed extents may take it at real ones.
  const bool serves_runs =
      !planned->stage.cut_short &&
      !(wanted.is_guess && planned->stage.symbols && planned->plan && planned->plan->falls_back());
  if (serves_runs) insert(wanted.place, planned);
  Stages released;
  const std::scoped_lock lock(mutex_);
  if (wanted.is_guess && !serves_runs) placeholders_[wanted.place].push_back(planned);
  if (!wanted.is_guess && serves_runs && !placeholders_.empty())
    released.swap(placeholders_[wanted.place]);
}

void StageCache::insert(size_t place, const std::shared_ptr<const PlannedStage>& stage) {
  Stages evicted;
  const std::scoped_lock lock(mutex_);
  Stages& stages = stages_[place];
  stages.insert(stages.begin(), stage);
  if (stages.size() > 1) older_weight_ += stages[1]->weight;
  if (stage->plan) largest_arena_ = std::max(largest_arena_, stage->plan->arena_bytes());
  size_t weight = 0;
  for (const auto& planned : stages) weight += planned->weight;
  while (stages.size() > min_stages && weight > node_budget) {
    weight -= stages.back()->weight;
    evict(stages, evicted);
  }
}

void StageCache::evict(Stages& stages, Stages& evicted) {
  evicted.push_back(std::move(stages.back()));
  stages.pop_back();
  if (!stages.empty()) older_weight_ -= evicted.back()->weight;
}

void StageCache::leave_room(const Context& context) {
  const size_t room = context.room_left();
  Stages evicted;
  const std::scoped_lock lock(mutex_);
  const size_t usable = older_weight_ + room / bytes_per_node;
  const size_t spare = usable - std::min(largest_arena_ / bytes_per_node, usable);
  const auto count = [](const auto& entry) { return entry.second.size(); };
  while (older_weight_ > spare / 2) {
    evict(std::ranges::max_element(stages_, {}, count)->second, evicted);
  }
}

std::shared_ptr<const PlannedStage> StageCache::keep_only_latest(size_t place) {
  Stages evicted;
  std::unordered_map<size_t, Stages> released;
  const std::scoped_lock lock(mutex_);
  released.swap(placeholders_);
  for (auto& [other, stages] : stages_) {
    while (stages.size() > 1) evict(stages, evicted);
  }
  return stages_[place].empty() ? nullptr : stages_[place].front();
}

PlannedStage StageCache::plan_in_any_room(const Context& context, const Wanted& wanted) {
  std::shared_ptr<const PlannedStage> latest;
  try {
    return plan_with_precedent(context, wanted);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) throw;
    latest = keep_only_latest(wanted.place);
    if (!latest) throw;
  }
  // The new stage may take the room of the latest, which must still run if there is no new one.
  latest->charge = {};
  try {
    PlannedStage planned = plan_with_precedent(context, wanted);
    latest->charge = context.charge(latest->node_bytes);
    return planned;
  } catch (...) {
    latest->charge = context.charge(latest->node_bytes);
    throw;
  }
}

PlannedStage StageCache::plan_with_precedent(const Context& context, const Wanted& wanted) {
  Precedent precedent;
  // It is out of the map meanwhile, so that a fork leaves none half changed.
  const auto swap_with_map = [&] {
    const std::scoped_lock lock(mutex_);
    std::swap(precedent, precedents_[wanted.place]);
  };
  swap_with_map();
  try {
    PlannedStage planned = plan_all_that_can_move(context, wanted, precedent);
    precedent.exists = true;
    swap_with_map();
    return planned;
  } catch (const Error&) {
    // A shape that is refused must not cost the facts that were learnt.
    if (precedent.exists) swap_with_map();
    throw;
  }
}

PlannedStage StageCache::plan_all_that_can_move(const Context& call, const Wanted& wanted,
                                                Precedent& precedent) {
  ConstantCache cache(precedent.folds, precedent.exists, weights_);
  const Context context = call.with_constant_cache(&cache);
  if (wanted.planning == Planning::exact || !takes_moving_extents()) {
    Freedom nothing;
    return plan(context, wanted, nothing, precedent);
  }
  const MovingAxes free = find_moving_axes(wanted.environment);

  if (precedent.fixed_symbols.size() > max_remembered_axes) precedent.fixed_symbols.clear();
  FixedSymbols& always = precedent.fixed_symbols[free];
  for (FixedSymbols fixed = always;;) {
    Freedom freedom{free, fixed.bits, wanted.is_guess};
    try {
      PlannedStage planned = plan(context, wanted, freedom, precedent);
      planned.fixed_by = std::move(fixed.causes);
      return planned;
    } catch (const MustBeFixed& need) {
      if (need.always) always.add(need);
      fixed.add(need);
    } catch (const Error& error) {
      // With every extent known, more is folded, and fewer operators are left to refuse.
      if (!freedom.is_used || !is_about_the_model(error)) throw;
      fixed.add({.cause = error.what()});
    }
  }
}

void StageCache::FixedSymbols::add(const MustBeFixed& need) {
  bits |= need.symbols;
  std::string cause = need.cause.empty() ? "a back end" : need.cause;
  if (std::ranges::count(causes, cause) == 0) causes.push_back(std::move(cause));
}

PlannedStage StageCache::plan(const Context& context, const Wanted& wanted, Freedom& freedom,
                              Precedent& precedent) {
  auto [stage, graph] = trace(context, code_, wanted.place, wanted.environment, exact_, freedom);
  graph =
      simplify(context, std::move(graph),
               {.exact = exact_,
                .takes_blocks = comes_with_products(*runtime_, op::BlockMatMul::name),
                .takes_overlap_add = comes_with_products(*runtime_, op::OverlapAdd::name),
                .takes_scatters = comes_with_products(*runtime_, op::ScatterSlices::name),
                .is_unknown = [&](const Node& node) { return is_unknown_to(*runtime_, node); }});
  PlannedStage planned{.stage = std::move(stage), .weight = stage_overhead + graph.nodes.size()};
  planned.node_bytes = to_size(uint64_t{graph.nodes.size()} * held_per_node);
  context.require_room(planned.node_bytes);
  planned.charge = context.charge(planned.node_bytes);

  // Weights are shared, so only the constants that the last plan didn't have are this one's cost.
  ConstantSizes constants = large_constants(planned.stage, graph);
  for (const auto& [key, size] : constants) {
    if (!precedent.exists || precedent.large_constants.contains(key)) continue;
    planned.weight += size / bytes_per_node;
  }
  precedent.large_constants = std::move(constants);

  for (const ValueId output : graph.outputs)
    planned.outputs.push_back({graph.info(output), graph[output].moving});
  if (planned.stage.next == code_.program.instructions.size()) find_destinations(code_, planned);
  if (keeps_graphs_) planned.graph = std::make_shared<const Graph>(graph);
  if (graph.outputs.empty()) return planned;
  std::vector<int64_t> samples;
  // The samples fail only if a formula overflows on the way to its value.
  if (planned.stage.symbols && !planned.stage.serves(wanted.environment, samples))
    throw MustBeFixed{};
  planned.plan = std::make_unique<Plan>(context, runtime_, std::move(graph), samples);
  return planned;
}

StageCache::ConstantSizes StageCache::large_constants(const Stage& stage, const Graph& graph) {
  ConstantSizes sizes;
  const auto note = [&](const Constant& constant) {
    if (constant && constant.size() >= bytes_per_node) sizes[constant.key()] = constant.size();
  };
  for (const Value& value : graph.values) note(value.constant);
  for (const Stage::Folded& folded : stage.constants) note(folded.value.constant);
  return sizes;
}

}  // namespace ulna
