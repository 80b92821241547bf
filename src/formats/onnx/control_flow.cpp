#include "formats/onnx/control_flow.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"

namespace ulna::onnx {
namespace {

Slots part(const Slots& slots, size_t first, size_t last) {
  return {slots.begin() + first, slots.begin() + last};
}

Slots joined(Slots head, const Slots& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

/// The pieces that branches and loops are made of.
class Assembler {
 public:
  explicit Assembler(const ControlNode& node) : program_(node.program), source_(node.source) {}

  /// A body's nodes change the source, so this sets it again.
  TypedProgram& program() {
    program_.set_source(source_);
    return program_;
  }

  Slot compute(Slots inputs, Lower lower) {
    return program().compute(std::move(inputs), std::move(lower));
  }

  /// The same, for a result that has elements of the first input.
  Slot rearrange(Slots inputs, Lower lower) {
    const std::optional<DataType> carried = program_.type_of(inputs.front()).carried;
    return program().compute(std::move(inputs), std::move(lower), carried);
  }

  Slot constant(const Tensor& tensor) { return program_.constant(tensor); }

  /// A slot takes the type of what first moves to it.
  void move(Slots from, Slots to) {
    for (const Slot slot : from) check_model(slot != Slot::none, "one of its operands is omitted");
    for (size_t i = 0; i < from.size(); ++i) {
      const SlotType given = program_.type_of(from[i]);
      SlotType type = written_.insert(to[i]).second ? given : program_.type_of(to[i]);
      check_supported(type.container == given.container && (type.is_optional || !given.is_optional),
                      "a value that is a sequence or an optional on only one path");
      if (type.is_optional) from[i] = program().wrapped(from[i]);
      // An empty list doesn't know its type.
      if (!type.carried) type.carried = given.carried;
      program_.set_type(to[i], type);
    }
    program_.instructions.emplace_back(instruction::Move{std::move(from), std::move(to)});
  }

  /// Slots that may be written again, starting as `initial`.
  Slots copies(const Slots& initial) {
    Slots slots(initial.size());
    for (Slot& slot : slots) slot = program_.add_slot("");
    move(initial, slots);
    return slots;
  }

  void jump(Label target, Slot unless = Slot::none) {
    program_.require_tensors({&unless, 1});
    program_.instructions.emplace_back(instruction::Jump{target, unless, source_});
  }

  /// What a scan output is if the loop never runs.
  Slot empty_list(const ValueInfoProto& item) {
    Shape shape{0};
    for (const int64_t extent : item.shape.value_or(std::vector<int64_t>())) {
      shape.push_back(std::max<int64_t>(extent, 0));
    }
    const bool typed = item.type != ElementType::undefined;
    return constant(Tensor(typed ? storage_type(any_type(item.type)) : DataType::float32, shape));
  }

  struct Loop {
    /// Either may be omitted.
    Slot trip_count;
    Slot condition;
    Slots carried;
    Slots empty_lists;
  };
  /// Takes the iteration's number, then the condition and the carried values. Gives those two
  /// again, then an item for each list.
  using Body = FunctionRef<Slots(Slot iteration, const Slots& state)>;

  /// Gives the carried values, then the lists.
  Slots loop(const Loop& loop, Body body) {
    const Slot iteration = copies({constant(Tensor(DataType::int64, {}))}).front();
    const Slots state = copies(joined({loop.condition}, loop.carried));
    const Slots lists = copies(loop.empty_lists);
    const Label top = program_.add_label();
    const Label end = program_.add_label();

    program_.place(top);
    jump(end, compute({iteration, loop.trip_count, state.front()}, goes_on));
    const Slots results = body(iteration, state);
    for (size_t i = 0; i < lists.size(); ++i) {
      const SlotType item = program_.type_of(results[state.size() + i]);
      check_model(item.is_tensor(), "a scan output is no tensor");
      program_.set_type(lists[i], item);
      program_.instructions.emplace_back(
          instruction::Append{lists[i], results[state.size() + i], source_});
    }
    const Slot next = compute({iteration}, [](const OnnxNode& step) { return step.input(0) + 1; });
    move(joined({next}, part(results, 0, state.size())), joined({iteration}, state));
    jump(top);
    program_.place(end);
    return joined(part(state, 1, state.size()), lists);
  }

 private:
  static Term goes_on(const OnnxNode& step) {
    const Term condition = step.input(2).reshape({});
    return step.has_input(1) ? condition & (step.input(0) < step.input(1).reshape({})) : condition;
  }

  TypedProgram& program_;
  std::set<Slot> written_;
  int32_t source_;
};

Slot always(Assembler& assembler) {
  const Tensor truth(DataType::boolean, {});
  truth.mutable_values<bool>()[0] = true;
  return assembler.constant(truth);
}

void check_results(const ControlNode& node, size_t count) {
  check_model(node.outputs.size() <= count, "it has {} outputs, but its graph gives {}",
              node.outputs.size(), count);
}

/// Some exporters declare a loop's counter and condition with shape [1].
Slot as_declared(Assembler& assembler, Slot slot, const ValueInfoProto& declared) {
  const Shape shape = declared.shape && declared.shape->size() == 1 ? Shape{1} : Shape{};
  return assembler.compute({slot},
                           [shape](const OnnxNode& step) { return step.input(0).reshape(shape); });
}

/// How a scan steps through one of its inputs or outputs.
struct ScanAxis {
  int64_t axis = 0;
  bool reverse = false;
};

std::vector<ScanAxis> read_scan_axes(NodeReader& node, std::string_view axes_name,
                                     std::string_view directions_name, size_t count) {
  std::vector<ScanAxis> scanned(count);
  const std::vector<int64_t> axes = node.integers(axes_name);
  const std::vector<int64_t> directions = node.integers(directions_name);
  for (const size_t size : {axes.size(), directions.size()}) {
    check_model(size == 0 || size == count, "it gives {} axes or directions for {} tensors", size,
                count);
  }
  for (size_t i = 0; i < axes.size(); ++i) scanned[i].axis = axes[i];
  for (size_t i = 0; i < directions.size(); ++i) {
    check_supported(directions[i] == 0 || directions[i] == 1, "direction {}", directions[i]);
    scanned[i].reverse = directions[i] == 1;
  }
  return scanned;
}

struct Scan {
  Slots carried;
  Slots sequences;
  std::vector<ScanAxis> input_axes;
  std::span<const ValueInfoProto> items;
  std::vector<ScanAxis> output_axes;
};

/// `body` takes the carried values and an item of each sequence, and gives the carried values and
/// an item of each result.
Slots assemble_scan(Assembler& assembler, const Scan& scan, FunctionRef<Slots(const Slots&)> body) {
  const Slot length = assembler.compute(scan.sequences, [scanned = scan.input_axes](auto& step) {
    const Extent steps = step.input(0).extent(scanned[0].axis);
    for (int i = 1; i < step.input_count(); ++i) {
      check_model(step.input(i).extent(scanned[i].axis) == steps, "its sequences differ in length");
    }
    return step.integer(steps);
  });
  Assembler::Loop loop{length, always(assembler), scan.carried};
  for (const ValueInfoProto& item : scan.items) {
    loop.empty_lists.push_back(assembler.empty_list(item));
  }

  Slots results = assembler.loop(loop, [&](Slot iteration, const Slots& state) {
    Slots arguments = part(state, 1, state.size());
    for (size_t i = 0; i < scan.sequences.size(); ++i) {
      const ScanAxis along = scan.input_axes[i];
      const auto item = [along](const OnnxNode& step) {
        return step.input(0).gather(along.axis, along.reverse ? -1 - step.input(1) : step.input(1));
      };
      arguments.push_back(assembler.rearrange({scan.sequences[i], iteration}, item));
    }
    return joined({state.front()}, body(arguments));
  });

  for (size_t i = 0; i < scan.items.size(); ++i) {
    Slot& list = results[scan.carried.size() + i];
    list = assembler.rearrange({list}, [along = scan.output_axes[i]](const OnnxNode& step) {
      const Term x = step.input(0);
      return (along.reverse ? x.reverse(0) : x).move_axis(0, along.axis);
    });
  }
  return results;
}

}  // namespace

void add_if(const ControlNode& node) {
  node.reader.limit_inputs(1);
  check_model(node.reader.has_input(0), "it has no condition");
  Assembler assembler(node);
  const auto add_branch = [&](std::string_view name) {
    const Slots results = node.add_graph(node.reader.graph(name), {});
    check_results(node, results.size());
    assembler.move(part(results, 0, node.outputs.size()), node.outputs);
  };
  const Label otherwise = node.program.add_label();
  const Label end = node.program.add_label();
  assembler.jump(otherwise, node.inputs.front());
  add_branch("then_branch");
  assembler.jump(end);
  node.program.place(otherwise);
  add_branch("else_branch");
  node.program.place(end);
}

void add_loop(const ControlNode& node) {
  Assembler assembler(node);
  const GraphProto& body = node.reader.graph("body");
  Slots inputs = node.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), 2), Slot::none);
  const Slot condition = inputs[1] != Slot::none ? inputs[1] : always(assembler);
  Assembler::Loop loop{inputs[0], condition, part(inputs, 2, inputs.size())};

  const size_t state_size = 1 + loop.carried.size();
  check_model(body.inputs.size() > state_size && body.outputs.size() >= state_size,
              "its body lacks inputs or outputs for {} carried values", loop.carried.size());
  check_results(node, body.outputs.size() - 1);
  for (size_t i = state_size; i < body.outputs.size(); ++i) {
    loop.empty_lists.push_back(assembler.empty_list(body.outputs[i]));
  }
  const Slots results = assembler.loop(loop, [&](Slot iteration, const Slots& state) {
    Slots arguments = joined({as_declared(assembler, iteration, body.inputs[0])}, state);
    arguments[1] = as_declared(assembler, arguments[1], body.inputs[1]);
    return node.add_graph(body, arguments);
  });
  assembler.move(part(results, 0, node.outputs.size()), node.outputs);
}

void add_scan(const ControlNode& node) {
  NodeReader& reader = node.reader;
  // In opset 8, every operand has a batch axis, and the sequences' lengths come first.
  const bool batched = reader.version() < 9;
  if (batched) reader.refuse_input(0, "sequence_lens");
  const size_t first = batched ? 1 : 0;
  const uint64_t sequences = reader.positive("num_scan_inputs");
  check_model(first + sequences <= node.inputs.size(), "it has too few inputs");
  const Slots inputs = part(node.inputs, first, node.inputs.size());
  const size_t carried = inputs.size() - sequences;

  const GraphProto& body = reader.graph("body");
  check_model(body.outputs.size() >= carried, "its body gives too few outputs");
  check_results(node, body.outputs.size());
  const std::span<const ValueInfoProto> items = std::span(body.outputs).subspan(carried);
  const auto input_axes = read_scan_axes(
      reader, "scan_input_axes", batched ? "directions" : "scan_input_directions", sequences);
  const auto output_axes =
      read_scan_axes(reader, "scan_output_axes", "scan_output_directions", items.size());

  Assembler assembler(node);
  const auto scan_once = [&](const Slots& operands) {
    const Scan scan{part(operands, 0, carried), part(operands, carried, operands.size()),
                    input_axes, items, output_axes};
    return assemble_scan(assembler, scan,
                         [&](auto& values) { return node.add_graph(body, values); });
  };
  const Scan batches{{},
                     inputs,
                     std::vector<ScanAxis>(inputs.size()),
                     body.outputs,
                     std::vector<ScanAxis>(body.outputs.size())};
  const Slots results = batched ? assemble_scan(assembler, batches, scan_once) : scan_once(inputs);
  assembler.move(part(results, 0, node.outputs.size()), node.outputs);
}

void add_sequence_map(const ControlNode& node) {
  using Kind = SequenceOp::Kind;
  Assembler assembler(node);
  const GraphProto& body = node.reader.graph("body");
  check_results(node, body.outputs.size());
  const auto is_sequence = [&](Slot slot) {
    const SlotType type = node.program.type_of(slot);
    return type.container == Container::sequence && !type.is_optional;
  };
  check_supported(!node.inputs.empty() && is_sequence(node.inputs.front()),
                  "an input other than a sequence of tensors");
  Slots lengths;
  for (const Slot input : node.inputs) {
    if (is_sequence(input))
      lengths.push_back(assembler.program().on_sequence({Kind::length}, {input}));
  }
  // With the longest, sequences that differ in length are an error.
  const Slot longest = assembler.compute(lengths, [](const OnnxNode& step) {
    Term most = step.input(0);
    for (int i = 1; i < step.input_count(); ++i)
      most = most.apply(BinaryKind::maximum, step.input(i));
    return most;
  });
  const Slots empty(body.outputs.size(), assembler.program().on_sequence({Kind::construct}, {}));
  const Slots results =
      assembler.loop({longest, always(assembler), empty}, [&](Slot iteration, Slots state) {
        Slots items = node.inputs;
        for (Slot& item : items) {
          if (is_sequence(item))
            item = assembler.program().on_sequence({Kind::at}, {item, iteration});
        }
        items = node.add_graph(body, items);
        for (size_t i = 0; i < items.size(); ++i)
          state[i + 1] = assembler.program().on_sequence({Kind::insert}, {state[i + 1], items[i]});
        return state;
      });
  assembler.move(part(results, 0, node.outputs.size()), node.outputs);
}

}  // namespace ulna::onnx
