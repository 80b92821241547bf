// `ulna profile`.

#include <algorithm>

#include "files/file.hpp"
#include "language.hpp"
#include "repeat.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

/// With the lines round them, these fill a screen of 24.
constexpr size_t most_operator_rows = 15;
constexpr size_t most_kinds_width = 44;

struct Cost {
  double time = 0;
  int64_t multiply_adds = 0;
  uint64_t bytes = 0;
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
               text("{:.1f}", total_ > 0 ? 100 * cost.time / total_ : 0),
               rate > 0 ? text("{:.1f}", rate) : "", bytes_text(cost.bytes)},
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
  CostTable table(timings.total, "#", {"operator", "back end", "kernel", "from", "shapes"});
  for (const Profile::Step& step : timings.steps) {
    const ProfileEvent& event = step.event;
    const std::string passes = step.passes > 1 ? text(", {} passes", step.passes) : "";
    table.add(event.step, {step.time, event.multiply_adds, event.bytes},
              {event.name, event.backend, event.kernel, to_text(event.sources),
               text("{} -> {}{}", join(event.inputs, " "), event.shape, passes)});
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

/// The first, and as many more as there is room for.
std::string first_few(const std::vector<std::string>& all) {
  std::string shown = all.front();
  for (size_t i = 1; i < all.size(); ++i) {
    if (shown.size() + all[i].size() > most_kinds_width)
      return text("{}, {} more", shown, all.size() - i);
    shown += ", " + all[i];
  }
  return shown;
}

void print_operators(const Timings& timings) {
  const std::span<const Profile::Operator> all = timings.operators;
  const size_t shown = all.size() > most_operator_rows ? most_operator_rows - 1 : all.size();
  CostTable table(timings.total, "nodes", {"operator", "runs as"});
  for (const Profile::Operator& group : all.first(shown)) {
    table.add(group.nodes, {group.time, group.multiply_adds, group.bytes},
              {group.op, first_few(group.runs_as)});
  }
  Cost rest;
  int nodes = 0;
  for (const Profile::Operator& group : all.subspan(shown)) {
    rest = {rest.time + group.time, rest.multiply_adds + group.multiply_adds,
            rest.bytes + group.bytes};
    nodes += group.nodes;
  }
  if (nodes > 0) table.add(nodes, rest, {text("{} others", all.size() - shown)});
  table.print();
}

void print_timings(const std::string& subject, const Timings& timings,
                   const ProfileArguments& wanted) {
  print_line(text("{} on {}", subject, to_text(timings.setup)));
  if (wanted.by_step) print_steps(timings);
  if (wanted.by_node) print_nodes(timings);
  print_operators(timings);
  print_line();
  print_line(text("Total {}: the sum of each step's median over {}", milliseconds(timings.total),
                  counted(timings.runs, "run")));
  const Profile::Planning& planning = timings.planning;
  print_line(text("Planning, besides: {} in load, {} in the first run, {} in each later one",
                  milliseconds(planning.in_load), milliseconds(planning.in_warm_up),
                  milliseconds(planning.in_each_run)));
  if (!planning.fixed_by.empty())
    print_line("A new shape needs a new plan because of " + first_few(planning.fixed_by));
  if (!wanted.by_step && !wanted.by_node)
    print_line("Give --steps for every step, or --nodes for every node of the file.");
}

void claim_files(const ProfileArguments& wanted, Destinations destinations) {
  if (wanted.trace) destinations.claim(*wanted.trace, FileKind::trace);
  if (wanted.html) destinations.claim(*wanted.html, FileKind::page);
}

/// Counts the steps of every stage that ran.
Setup setup_of_steps(const Session& session, const std::vector<Profile::Step>& steps) {
  PlanReport ran;
  for (const Profile::Step& step : steps) ran.steps.push_back({.backend = step.event.backend});
  return setup_of(session, ran);
}

struct Subject {
  const Session& session;
  FunctionRef<std::vector<ProfileEvent>()> run;
  double preparation_time;
};

/// Runs once to warm up, and writes the files that are wanted.
Timings measure(const Subject& subject, std::optional<int> runs, const ProfileArguments& wanted) {
  Profile profile;
  profile.add_preparation(subject.preparation_time);
  profile.add_warm_up(subject.run());
  repeat(runs, [&] { profile.add(subject.run()); });
  FileBatch files;
  if (wanted.trace) files.add(*wanted.trace, profile.to_trace());
  if (wanted.html) files.add(*wanted.html, profile.to_html(subject.session));
  files.commit();

  Timings timings{.runs = profile.runs(),
                  .steps = profile.steps(),
                  .nodes = profile.nodes(),
                  .operators = profile.operators(),
                  .planning = profile.planning()};
  timings.setup = setup_of_steps(subject.session, timings.steps);
  for (const Profile::Step& step : timings.steps) timings.total += step.time;
  return timings;
}

void profile_language_model(const ModelArguments& arguments, std::optional<int> runs,
                            const ProfileArguments& wanted) {
  const double start = now();
  Rehearsal rehearsal(arguments);
  const double load_time = now() - start;
  claim_files(wanted, rehearsal.destinations());
  std::vector<InPhase<Timings>> phases;
  rehearsal.for_each_phase([&](const Phase& phase) {
    const bool has_files = phase.name == arguments.language.phase.value_or("decode");
    phases.push_back({phase.name, phase.work,
                      measure({phase.session, phase.profile, load_time}, runs,
                              has_files ? wanted : ProfileArguments())});
  });

  if (arguments.json) return print(to_json(phases));
  for (const auto& [name, work, timings] : phases) {
    if (name != phases.front().name) print_line();
    print_line(text("== {}: {} ==", name, work));
    print_timings(arguments.path, timings, wanted);
  }
}

}  // namespace

double gmacs_per_second(int64_t multiply_adds, double seconds) {
  return seconds > 0 ? static_cast<double>(multiply_adds) / seconds * 1e-9 : 0;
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
    const auto run = [&] { return session.profile(tensors); };
    timings = measure({session, run, session.preparation_time()}, runs, profile);
  });

  if (arguments.json) return print(to_json(timings));
  print_timings(arguments.path, timings, profile);
}

}  // namespace ulna::cli
