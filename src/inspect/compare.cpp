#include <algorithm>
#include <bit>
#include <set>

#include <ulna/compare.hpp>

#include "backends/built_in.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/saved/saved.hpp"
#include "graph/extract.hpp"
#include "memory/string_table.hpp"
#include "runtime/registry.hpp"
#include "session/call.hpp"
#include "session/interpreter.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

using Tensors = std::vector<Tensor>;
using Values = std::unordered_map<ValueId, Tensor>;

Options options_against(Options options, const std::vector<std::string>& backends) {
  options.backends = backends;
  options.fast_math = false;
  std::erase_if(options.backend_options,
                [&](const auto& entry) { return std::ranges::count(backends, entry.first) == 0; });
  return options;
}

Tensors pick(const Values& values, const ValueIds& ids) {
  Tensors tensors(ids.size());
  std::ranges::transform(ids, tensors.begin(), [&](ValueId id) { return values.at(id); });
  return tensors;
}

Tensors results_of(const Context& context, const Plan& plan, const Tensors& inputs) {
  Tensors outputs;
  for (const ValueId id : plan.graph().outputs)
    outputs.push_back(zeroed_tensor(context, plan.graph().info(id)));
  plan.execute(context, inputs, outputs);
  return outputs;
}

/// Copies to and from a back end have no sources.
std::string backend_of(const Plan& plan) {
  const std::vector<PlanReport::Step> steps = plan.report().steps;
  const auto found = std::ranges::find_if(steps, [](auto& step) { return !step.sources.empty(); });
  return found != steps.end() ? found->backend : steps.empty() ? "" : steps.back().backend;
}

/// A step that a back end made of several nodes.
struct FusedStep {
  std::string name;
  std::vector<int> nodes;
  ValueIds outputs;
};

/// By the last of their nodes. Back ends' rewrites keep the numbers of a graph's values.
std::multimap<int, FusedStep> fusions_of(const Graph& graph, const Graph& rewritten) {
  std::unordered_map<ValueId, int> producers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId id : graph.nodes[index].outputs) producers[id] = index;
  }
  std::multimap<int, FusedStep> fusions;
  for (const Node& step : rewritten.nodes) {
    std::set<int> members;
    for (ValueIds pending = step.outputs; !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (!producers.contains(id) || std::ranges::count(step.inputs, id) > 0) continue;
      const ValueIds& reads = graph.nodes[producers[id]].inputs;
      if (members.insert(producers[id]).second)
        pending.insert(pending.end(), reads.begin(), reads.end());
    }
    if (members.size() < 2) continue;
    fusions.insert(
        {*members.rbegin(), {step.op.title(), {members.begin(), members.end()}, step.outputs}});
  }
  return fusions;
}

Comparison::Reproducer reproducer_of(const Extract& part, const Tensors& inputs) {
  const auto specs = [&](const ValueIds& ids) {
    std::vector<TensorSpec> named(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) named[i].name = name_of(part.graph, ids[i]);
    return named;
  };
  Program program =
      saved::program_of({part.graph, specs(part.graph.inputs), specs(part.graph.outputs)});
  Comparison::Reproducer reproducer{ModelAccess::make("the reproducer", std::move(program)), {}};
  for (const Tensor& input : inputs) reproducer.inputs.push_back(input.clone());
  return reproducer;
}

/// Takes apart the graphs that a run meets.
class Examiner {
 public:
  Examiner(const Context& context, const Options& tested, const Options& trusted,
           const Tolerance& tolerance, Comparison& result)
      : context_(context),
        tested_(make_runtime(tested, built_in_backends())),
        trusted_(make_runtime(trusted, built_in_backends())),
        tolerance_(tolerance),
        fast_math_(tested.fast_math),
        result_(result) {}

  Difference measure(const Tensor& actual, const Tensor& expected) const {
    Tolerance tolerance = tolerance_;
    if (fast_math_ && is_float(actual.type()) && !tolerance.relative) tolerance.relative = 2e-2;
    return difference(actual, expected, tolerance);
  }

  /// A loop's body is examined on its first pass, its second, its fourth and so on.
  void visit(const std::shared_ptr<const Graph>& graph, std::span<const Tensor> inputs) {
    const unsigned visits = ++visits_[graph];
    if (!std::has_single_bit(visits)) return;
    lists_all_ = visits == 1;
    expected_.clear();
    for (size_t i = 0; i < inputs.size(); ++i) expected_[graph->inputs[i]] = inputs[i];
    actual_ = expected_;
    const std::multimap<int, FusedStep> fusions =
        fusions_of(*graph, Plan(context_, tested_, *graph).graph());
    for (int index = 0; index < std::ssize(graph->nodes); ++index) {
      examine_node(*graph, index);
      for (auto [entry, end] = fusions.equal_range(index); entry != end; ++entry) {
        examine_fusion(*graph, entry->second);
      }
    }
  }

 private:
  void examine_node(const Graph& graph, int index) {
    const Node& node = graph.nodes[index];
    const Extract part = extract(graph, {&index, 1}, node.outputs);
    const Tensors inputs = pick(expected_, part.inputs);
    const Tensors wanted = results_of(context_, Plan(context_, trusted_, part.graph), inputs);
    const Plan plan(context_, tested_, part.graph);
    // A custom or random operator is the same code on both sides, and may not repeat itself.
    const Tensors own = node.op.is_pure() ? results_of(context_, plan, inputs) : wanted;
    const Tensors inherited = results_of(context_, plan, pick(actual_, part.inputs));
    for (size_t i = 0; i < wanted.size(); ++i) {
      expected_[node.outputs[i]] = wanted[i];
      actual_[node.outputs[i]] = inherited[i];
      const Comparison::Entry entry{name_of(graph, node.outputs[i]),
                                    node.op.title(),
                                    backend_of(plan),
                                    sources_of(graph, node),
                                    measure(inherited[i], wanted[i]),
                                    measure(own[i], wanted[i])};
      if (lists_all_ || !entry.own.agrees) record(entry, part);
    }
  }

  /// Nodes that are right one by one may be wrong together.
  void examine_fusion(const Graph& graph, const FusedStep& fusion) {
    if (result_.culprit) return;
    const Extract part = extract(graph, fusion.nodes, fusion.outputs);
    const Plan plan(context_, tested_, part.graph);
    const Tensors own = results_of(context_, plan, pick(expected_, part.inputs));
    for (size_t i = 0; i < own.size(); ++i) {
      const Difference error = measure(own[i], expected_.at(fusion.outputs[i]));
      // Integer nodes that may each be a step off can be any number off together.
      if (error.agrees || (tolerance_.steps > 0 && !is_float(own[i].type()))) continue;
      Comparison::Entry entry{
          name_of(graph, fusion.outputs[i]), fusion.name, backend_of(plan), {}, error, error};
      for (const Node& node : part.graph.nodes) {
        std::ranges::copy(sources_of(graph, node), std::back_inserter(entry.sources));
      }
      record(entry, part);
    }
  }

  void record(const Comparison::Entry& entry, const Extract& part) {
    if (!entry.own.agrees && !result_.culprit) {
      result_.culprit = result_.tensors.size();
      result_.reproducer = reproducer_of(part, pick(expected_, part.inputs));
    }
    result_.tensors.push_back(entry);
  }

  const Context& context_;
  const std::shared_ptr<const Runtime> tested_;
  const std::shared_ptr<const Runtime> trusted_;
  const Tolerance tolerance_;
  const bool fast_math_;
  Comparison& result_;
  std::map<std::shared_ptr<const Graph>, unsigned> visits_;
  bool lists_all_ = true;
  Values expected_;
  Values actual_;
};

}  // namespace

Comparison compare(const Model& model, const Tensors& inputs, const Options& options,
                   const std::vector<std::string>& against, const Tolerance& tolerance) {
  check_argument(tolerance.relative.value_or(0) >= 0 && tolerance.steps >= 0,
                 "a tolerance can't be negative");
  const Session session(model, options);
  const Tensors actual = session.run(inputs);

  const Options trusted = options_against(session.options(), against);
  const Traceable& code = ModelAccess::code(model);
  Comparison result;
  call_on(ModelAccess::name(model), trusted, [&](const Context& call) {
    StringTable strings(code.program.strings.get());
    const Context context = call.with_strings(&strings);
    Examiner examiner(context, session.options(), trusted, tolerance, result);
    StageCache stages(code, trusted);
    stages.keep_graphs();
    Variables variables(context, code);
    const auto visit = [&](const PlannedStage& stage, std::span<const Tensor> given) {
      examiner.visit(stage.graph, given);
    };
    const Tensors expected =
        Interpreter(code, stages)
            .interpret(context, {.inputs = inputs, .before_plan = visit}, variables);
    for (size_t i = 0; i < actual.size(); ++i)
      result.outputs.push_back(examiner.measure(actual[i], expected[i]));
  });
  result.agrees = !result.culprit && std::ranges::all_of(result.outputs, &Difference::agrees);
  return result;
}

}  // namespace ulna
