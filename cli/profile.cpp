// `ulna profile`.

#include <algorithm>

#include "files/file.hpp"
#include "language.hpp"
#include "repeat.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

struct Cost {
  double time = 0;
  int64_t multiply_adds = 0;
  size_t bytes = 0;
};

/// A first column, the four of a cost, and then words.
class CostTable {
 public:
  CostTable(double total, const char* first, const std::vector<std::string>& rest)
      : total_(total), table_("rrrrr" + std::string(rest.size(), 'l')) {
    add_cells({first, "µs", "%", "GMAC/s", "moved"}, rest);
  }

  void add(int64_t first, const Cost& cost, const std::vector<std::string>& rest) {
    const double rate = gmacs_per_second(cost.multiply_adds, cost.time);
    add_cells({text("{}", first), text("{:.1f}", 1e6 * cost.time),
               text("{:.1f}", 100 * cost.time / total_), rate > 0 ? text("{:.1f}", rate) : "",
               bytes_text(cost.bytes)},
              rest);
  }

  void print() const {
    print_line();
    table_.print();
  }

 private:
  void add_cells(std::vector<std::string> cells, const std::vector<std::string>& rest) {
    cells.insert(cells.end(), rest.begin(), rest.end());
    table_.add(std::move(cells));
  }

  double total_;
  Table table_;
};

void print_steps(const Timings& timings) {
  CostTable table(timings.total, "#", {"operator", "back end", "kernel", "shapes"});
  for (const Profile::Step& step : timings.steps) {
    const ProfileEvent& event = step.event;
    table.add(event.step, {step.time, event.multiply_adds, event.bytes},
              {event.name, event.backend, event.kernel,
               text("{} -> {}", join(timings.inputs_of(step), " "), event.shape)});
  }
  table.print();
}

void print_nodes(const Timings& timings) {
  CostTable table(timings.total, "#", {"with", "node"});
  for (const Profile::Node& node : timings.nodes) {
    table.add(node.steps.front(), {node.time, node.multiply_adds, node.bytes},
              {to_text(node.fused), to_string(node.source)});
  }
  table.print();
}

void print_totals(const Timings& timings) {
  struct Group {
    std::vector<std::string> names;
    Cost cost{};
    int steps = 0;
  };
  std::vector<Group> groups;
  for (const Profile::Step& step : timings.steps) {
    const std::vector names{step.event.name, step.event.backend};
    auto group = std::ranges::find(groups, names, &Group::names);
    if (group == groups.end()) group = groups.insert(group, {names});
    group->cost.time += step.time;
    group->cost.multiply_adds += step.event.multiply_adds;
    group->cost.bytes += step.event.bytes;
    ++group->steps;
  }
  std::ranges::sort(groups, std::greater{}, [](const Group& group) { return group.cost.time; });

  CostTable table(timings.total, "steps", {"operator", "back end"});
  for (const auto& [names, cost, steps] : groups) table.add(steps, cost, names);
  table.print();
}

void print_timings(const std::string& subject, const Timings& timings, bool by_node) {
  print_line(text("{} on {}", subject, to_text(timings.setup)));
  by_node ? print_nodes(timings) : print_steps(timings);
  print_totals(timings);
  print_line();
  print_line(text("Total {}: the sum of each step's median over {}", milliseconds(timings.total),
                  counted(timings.runs, "run")));
}

void claim_files(const ProfileArguments& wanted, Destinations destinations) {
  if (wanted.trace) destinations.claim(*wanted.trace, FileKind::trace);
  if (wanted.html) destinations.claim(*wanted.html, FileKind::page);
}

/// Calls `run` once to warm up, and writes the files that are wanted.
Timings measure(const Session& session, FunctionRef<std::vector<ProfileEvent>()> run,
                std::optional<int> runs, const ProfileArguments& wanted) {
  run();
  Profile profile;
  repeat(runs, [&] { profile.add(run()); });

  FileBatch files;
  if (wanted.trace) files.add(*wanted.trace, profile.to_trace());
  if (wanted.html) files.add(*wanted.html, profile.to_html(session));
  files.commit();

  Timings timings{.runs = profile.runs()};
  timings.steps = profile.steps();
  timings.nodes = profile.nodes();
  timings.plan = session.report();
  timings.setup = setup_of(session, timings.plan);
  for (const Profile::Step& step : timings.steps) timings.total += step.time;
  return timings;
}

void profile_language_model(const ModelArguments& arguments, std::optional<int> runs,
                            const ProfileArguments& wanted) {
  Rehearsal rehearsal(arguments);
  claim_files(wanted, rehearsal.destinations());
  std::vector<InPhase<Timings>> phases;
  rehearsal.for_each_phase([&](const Phase& phase) {
    const bool has_files = phase.name == arguments.language.phase.value_or("decode");
    phases.push_back(
        {phase.name, phase.work,
         measure(phase.session, phase.profile, runs, has_files ? wanted : ProfileArguments())});
    phases.back().result.is_renumbered = true;
  });
  if (arguments.json) return print(to_json(phases));
  for (const auto& [name, work, timings] : phases) {
    if (name != phases.front().name) print_line();
    print_line(text("== {}: {} ==", name, work));
    print_timings(arguments.path, timings, wanted.by_node);
  }
}

}  // namespace

double gmacs_per_second(int64_t multiply_adds, double seconds) {
  return seconds > 0 ? static_cast<double>(multiply_adds) / seconds * 1e-9 : 0;
}

std::vector<TensorInfo> Timings::inputs_of(const Profile::Step& step) const {
  const ProfileEvent& event = step.event;
  const auto is_same = [&](const PlanReport::Step& planned) {
    return planned.op == event.name && !planned.outputs.empty() &&
           plan.tensors[planned.outputs.front()].name == event.tensor;
  };
  auto found = plan.steps.begin() + std::min<int64_t>(event.step, std::ssize(plan.steps));
  if (is_renumbered && (found == plan.steps.end() || !is_same(*found))) {
    // Only the file's own names mean the same in two plans.
    found = event.tensor.starts_with('%') ? plan.steps.end()
                                          : std::ranges::find_if(plan.steps, is_same);
  }
  std::vector<TensorInfo> inputs;
  if (found == plan.steps.end()) return inputs;
  for (const int input : found->inputs) inputs.push_back(plan.tensors[input].info);
  return inputs;
}

void profile_command(const ModelArguments& arguments, std::optional<int> runs,
                     const ProfileArguments& profile) {
  if (is_language_model(arguments)) return profile_language_model(arguments, runs, profile);
  const Model model = load_model(arguments);
  claim_files(profile, destinations_of(model, arguments));
  Timings timings;
  with_shape_advice(model, arguments, [&] {
    const std::vector<Input> inputs = read_inputs(model, arguments, MissingInputs::randomise);
    const Session session = make_session(model, arguments, inputs);
    const std::vector<Tensor> tensors = tensors_of(inputs);
    timings = measure(session, [&] { return session.profile(tensors); }, runs, profile);
  });
  if (arguments.json) return print(to_json(timings));
  print_timings(arguments.path, timings, profile.by_node);
}

}  // namespace ulna::cli
