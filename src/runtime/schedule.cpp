#include "runtime/schedule.hpp"

#include <algorithm>
#include <bit>
#include <climits>

#include <ulna/backend/copy.hpp>

#include "base/fail.hpp"
#include "base/small_vector.hpp"
#include "runtime/transfers.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

constexpr uint64_t bit(int backend) {
  return uint64_t{1} << backend;
}

class Scheduler {
 public:
  Scheduler(const Context& context, Schedule& schedule)
      : context_(context),
        schedule_(schedule),
        graph_(schedule.graph()),
        runtime_(schedule.runtime),
        values_(graph_.values.size()) {
    schedule_.tensors.reserve(graph_.values.size() + graph_.nodes.size());
    schedule_.steps.reserve(graph_.nodes.size() + graph_.outputs.size());
  }

  void add_steps() {
    note_readers();
    for (int port = 0; port < std::ssize(graph_.inputs); ++port) {
      const ValueId input = graph_.inputs[port];
      state(input).producer = runtime_.caller();
      schedule_.inputs.push_back(add_tensor(input, host, Home::input, port));
    }
    transfer_inputs();
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) add_node(node);
    for (int port = 0; port < std::ssize(graph_.outputs); ++port) add_output(port);
  }

 private:
  struct ValueState {
    /// Sets of back ends: those that read it, and those that it has been brought to.
    uint64_t readers = 0;
    uint64_t reached = 0;
    int producer = none;
    /// The first of the graph's outputs that it is.
    int port = none;
    /// The tensor in which it is made, and then its copies in other handles.
    SmallVector<int, 2> tensors;

    int original() const { return tensors[0]; }
  };

  ValueState& state(ValueId value) { return values_[index_of(value)]; }
  const HandleCapabilities& capabilities(int factory) const {
    return runtime_.factories()[factory].capabilities;
  }
  const std::vector<int>& preferences_of(int backend) const {
    return runtime_.backends()[backend].preferences;
  }

  void note_readers() {
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      for (const ValueId input : graph_.nodes[node].inputs) {
        state(input).readers |= bit(schedule_.partition.assignments[node].backend);
      }
    }
    for (int port = 0; port < std::ssize(graph_.outputs); ++port) {
      ValueState& output = state(graph_.outputs[port]);
      output.readers |= bit(runtime_.caller());
      if (output.port == none) output.port = port;
    }
  }

  int add_tensor(const PlannedTensor& tensor) {
    schedule_.tensors.push_back(tensor);
    return static_cast<int>(schedule_.tensors.size()) - 1;
  }

  int add_tensor(ValueId value, int factory, Home home, int port = none) {
    const int tensor =
        add_tensor({&graph_.info(value), static_cast<int>(value), factory, home, port});
    state(value).tensors.push_back(tensor);
    return tensor;
  }

  int find_tensor(ValueId value, int factory) {
    for (const int tensor : state(value).tensors) {
      if (schedule_.tensors[tensor].factory == factory) return tensor;
    }
    return none;
  }

  // ---- Nodes ----

  /// A transfer waits for any queued work, so the caller's inputs all move before there is some.
  void transfer_inputs() {
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      const int backend = schedule_.partition.assignments[node].backend;
      if (preferences_of(backend).front() == host || !has_work(graph_.nodes[node])) continue;
      for (const ValueId input : graph_.nodes[node].inputs) {
        if (state(input).producer == runtime_.caller()) tensor_for(input, backend);
      }
    }
  }

  void add_node(int index) {
    const Node& node = graph_.nodes[index];
    Step step{.kind = has_work(node) ? Step::Kind::work : Step::Kind::empty,
              .backend = schedule_.partition.assignments[index].backend,
              .node = index,
              .input_count = static_cast<int>(node.inputs.size()),
              .output_count = static_cast<int>(node.outputs.size())};
    try {
      if (step.runs()) make_workload(step);
      add_operands(node, step);
    } catch (...) {
      rethrow_as_error(schedule_.place_of(step));
    }
    schedule_.steps.push_back(std::move(step));
  }

  bool has_work(const Node& node) const {
    return node.as<op::Custom>() || std::ranges::any_of(node.outputs, [&](ValueId output) {
             return std::ranges::count(graph_.shape(output), 0) == 0;
           });
  }

  bool moves(int index) const {
    const auto value_moves = [&](ValueId id) { return graph_[id].moving != nullptr; };
    const Node& node = graph_.nodes[index];
    return std::ranges::any_of(node.inputs, value_moves) ||
           std::ranges::any_of(node.outputs, value_moves) ||
           schedule_.moving_operators.contains(index);
  }

  void make_workload(Step& step) const {
    const Backend& backend = *runtime_.backends()[step.backend].backend;
    step.workload = backend.make_workload(node_view(context_, graph_, step.node));
    if (!step.workload) fail(ErrorKind::backend, "make_workload returned null");
    step.traits = step.workload->traits();
    for (const auto* list :
         {&step.traits.keeps, &step.traits.in_place, &step.traits.strided_inputs}) {
      for (const int input : *list) {
        if (input >= 0 && input < step.input_count) continue;
        fail(ErrorKind::backend, "its traits name input {}, but the node has {} inputs", input,
             step.input_count);
      }
    }
    for (const auto [input, output] : step.traits.updates) {
      if (input >= 0 && input < step.input_count && output >= 0 && output < step.output_count)
        continue;
      fail(ErrorKind::backend, "its traits update input {} as output {}, which the node lacks",
           input, output);
    }
    step.is_remade = !step.traits.follows_extents && moves(step.node);
  }

  void add_operands(const Node& node, Step& step) {
    // Transfers add operands of their own, so they all come before any of this step's.
    inputs_.clear();
    for (int i = 0; i < step.input_count; ++i) {
      const ValueId input = node.inputs[i];
      if (graph_.is_constant(input)) {
        const bool needed = step.runs() && std::ranges::count(step.traits.keeps, i) == 0;
        inputs_.push_back(needed ? constant_for(input, step.backend) : none);
      } else {
        inputs_.push_back(step.runs() ? tensor_for(input, step.backend) : state(input).original());
      }
    }
    std::vector<int>& operands = schedule_.operands;
    step.first_operand = static_cast<int>(operands.size());
    operands.insert(operands.end(), inputs_.begin(), inputs_.end());
    for (const ValueId output : node.outputs) operands.push_back(add_result(output, step.backend));

    if (step.traits.scratch_bytes == 0 && !step.is_remade) return;
    const TensorInfo& info = schedule_.scratch_infos.emplace_back(
        TensorInfo{DataType::uint8, {static_cast<int64_t>(step.traits.scratch_bytes)}});
    operands.push_back(add_tensor({&info, none, preferences_of(step.backend).front()}));
    step.has_scratch = true;
  }

  int constant_for(ValueId value, int backend) {
    const std::vector<int>& preferences = preferences_of(backend);
    const auto factory =
        std::ranges::find_if(preferences, [&](int index) { return capabilities(index).mappable; });
    if (factory == preferences.end()) {
      fail(ErrorKind::backend,
           "none of its handles can be mapped to receive a constant; the workload must keep it");
    }
    return constant_in(value, *factory);
  }

  int constant_in(ValueId value, int factory) {
    if (const int tensor = find_tensor(value, factory); tensor != none) return tensor;
    schedule_.constants.push_back(runtime_.constant(context_, graph_[value], factory));
    return add_tensor(value, factory, Home::constant,
                      static_cast<int>(schedule_.constants.size()) - 1);
  }

  // ---- Choosing handles ----

  int add_result(ValueId value, int backend) {
    ValueState& result = state(value);
    result.producer = backend;
    const std::vector<int>& preferences = preferences_of(backend);
    const int factory = std::ranges::min(
        preferences, {}, [&](int candidate) { return cost_of(candidate, result.readers); });
    if (result.port == none) return add_tensor(value, factory, Home::arena);
    if (factory == host) return add_tensor(value, host, Home::output, result.port);
    const int importer = runtime_.factories()[factory].importer;
    if (can_borrow_output(importer, result.readers)) {
      return add_tensor(value, importer, importer == host ? Home::output : Home::loan, result.port);
    }
    return add_tensor(value, factory, Home::arena);
  }

  /// One copy costs more than any number of imports.
  int cost_of(int factory, uint64_t readers) const {
    int cost = 0;
    for (; readers != 0; readers &= readers - 1) {
      const std::optional<Route>& route = runtime_.route(factory, std::countr_zero(readers));
      if (!route) return INT_MAX;
      if (route->transfer == Transfer::export_import) cost += 1;
      if (route->transfer == Transfer::copy) cost += Runtime::max_backends + 2;
    }
    return cost;
  }

  bool can_borrow_output(int importer, uint64_t readers) const {
    return importer != none && capabilities(importer).mappable &&
           (capabilities(importer).imports & MemorySource::host) == MemorySource::host &&
           cost_of(importer, readers) != INT_MAX;
  }

  // ---- Transfers ----

  /// The tensor in which a back end, or the caller, finds a value. This adds a transfer if need be.
  int tensor_for(ValueId value, int backend) {
    ValueState& known = state(value);
    const PlannedTensor& original = schedule_.tensors[known.original()];
    const std::optional<Route>& possible = runtime_.route(original.factory, backend);
    if (!possible) {
      fail(ErrorKind::backend,
           "{} can't pass from {} to {}: they share no handle factory or memory source, and one "
           "of them can't map its handles",
           *original.info, runtime_.id_of(known.producer), runtime_.id_of(backend));
    }
    Route route = *possible;
    if (original.home == Home::loan && route.factory == host) {
      route.transfer = Transfer::export_import;
    }
    note_edge(known, backend, route.transfer);
    if (route.transfer == Transfer::direct) return known.original();
    const int arrived = find_tensor(value, route.factory);
    return arrived != none ? arrived : transfer(value, backend, route);
  }

  void note_edge(ValueState& value, int backend, Transfer transfer) {
    if (value.producer == backend || (value.reached & bit(backend)) != 0) return;
    value.reached |= bit(backend);
    const bool with_caller = value.producer == runtime_.caller() || backend == runtime_.caller();
    if (with_caller && transfer == Transfer::direct) return;
    schedule_.edges.push_back({value.original(), value.producer, backend, transfer});
  }

  int transfer(ValueId value, int backend, const Route& route) {
    const ValueState& known = state(value);
    const int from = known.original();
    if (backend == runtime_.caller()) backend = known.producer;
    const bool is_output = route.factory == host && known.port != none;

    if (is_output && schedule_.tensors[from].home == Home::loan) {
      const int to = add_tensor(value, host, Home::output, known.port);
      add_transfer(Step::Kind::hand_back, known.producer, from, to, nullptr);
      return to;
    }
    if (route.transfer == Transfer::export_import) {
      const int to = add_tensor(value, route.factory, Home::import);
      add_transfer(Step::Kind::import, backend, from, to,
                   std::make_unique<ImportWorkload>(route.source, route.factory == host));
      return to;
    }
    const int to = is_output ? add_tensor(value, host, Home::output, known.port)
                             : add_tensor(value, route.factory, Home::arena);
    add_transfer(Step::Kind::copy, backend, from, to, std::make_unique<CopyWorkload>());
    return to;
  }

  void add_transfer(Step::Kind kind, int backend, int from, int to,
                    std::unique_ptr<Workload> workload) {
    schedule_.steps.push_back({.kind = kind,
                               .backend = backend,
                               .first_operand = static_cast<int>(schedule_.operands.size()),
                               .input_count = 1,
                               .output_count = 1,
                               .workload = std::move(workload),
                               .traits = {.kernel = kind == Step::Kind::copy ? "copy" : "import"}});
    schedule_.operands.insert(schedule_.operands.end(), {from, to});
  }

  /// An output that is an input, a constant or another output needs a copy of its own.
  void add_output(int port) {
    const ValueId value = graph_.outputs[port];
    int tensor =
        graph_.is_constant(value) ? constant_in(value, host) : tensor_for(value, runtime_.caller());
    if (const PlannedTensor& found = schedule_.tensors[tensor];
        found.home != Home::output || found.port != port) {
      const int from =
          std::exchange(tensor, add_tensor({found.info, found.value, host, Home::output, port}));
      add_transfer(Step::Kind::copy, runtime_.caller(), from, tensor,
                   std::make_unique<CopyWorkload>());
    }
    schedule_.outputs.push_back(tensor);
  }

  const Context& context_;
  Schedule& schedule_;
  const Graph& graph_;
  const Runtime& runtime_;
  std::vector<ValueState> values_;
  std::vector<int> inputs_;
};

}  // namespace

void add_steps(const Context& context, Schedule& schedule) {
  Scheduler(context, schedule).add_steps();
}

int Schedule::port_copied_by_gl(const Step& step) const {
  if (step.kind != Step::Kind::copy) return none;
  const auto copies_gl = [&](int tensor) {
    return runtime.factories()[tensors[tensor].factory].capabilities.copies_gl_objects;
  };
  const int from = inputs_of(step)[0];
  const int to = outputs_of(step)[0];
  if (tensors[from].home == Home::input && copies_gl(to)) return from;
  return tensors[to].home == Home::output && copies_gl(from) ? to : none;
}

bool Schedule::is_only_copied_by_gl(int port_tensor) const {
  const auto is_port = [&](int tensor) {
    return tensor != none && tensors[tensor].backing == port_tensor;
  };
  bool is_copied = false;
  for (const Step& step : steps) {
    if (port_copied_by_gl(step) == port_tensor) {
      is_copied = true;
    } else if (std::ranges::any_of(inputs_of(step), is_port) ||
               std::ranges::any_of(outputs_of(step), is_port)) {
      return false;
    }
  }
  return is_copied;
}

std::string Schedule::place_of(const Step& step) const {
  if (step.is_transfer()) return text("a transfer for {}", runtime.id_of(step.backend));
  const std::string origin = origin_of(graph(), graph().nodes[step.node]);
  // A user who chose no back end has no use for its name.
  const std::string_view id = runtime.id_of(step.backend);
  const Options defaults;
  return std::ranges::count(defaults.backends, id) > 0 ? origin
                                                       : text("{} on back end {}", origin, id);
}

}  // namespace ulna
