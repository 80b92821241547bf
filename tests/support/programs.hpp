#pragma once

#include "base/enum_names.hpp"
#include "session/model_access.hpp"
#include "tests/support/sessions.hpp"

namespace ulna::test {

inline constexpr auto int64 = DataType::int64;
inline const TensorInfo any_vector{DataType::float32, {free_extent}};

/// Writes a program, and counts how often each of its nodes is lowered.
class Programs : public testing::Test {
 protected:
  Slot input(const TensorInfo& info) {
    Shape default_shape = info.shape;
    std::ranges::replace(default_shape, free_extent, 1);
    program_.input_specs.push_back({.info = info, .default_shape = default_shape});
    return program_.inputs.emplace_back(slot());
  }
  Slot slot() { return program_.add_slot("tensor"); }
  Slot constant(const Tensor& tensor) {
    return program_.add_constant("constant", tensor.info(), Constant::copy_of(tensor.bytes()));
  }
  Slot variable(const Tensor& tensor) {
    return program_.add_variable("variable", tensor.info(), Constant::copy_of(tensor.bytes()));
  }
  Slot copy_of(Slot from) {
    const Slot to = slot();
    emit(instruction::Move{{from}, {to}});
    return to;
  }
  void emit(Instruction instruction) { program_.instructions.push_back(std::move(instruction)); }

  Slot node(const std::string& op, std::vector<Slot> inputs, const LowerNode& lower) {
    const Slot output = slot();
    const auto counted = [this, op, lower](TracedNode& lowering) {
      lower(lowering);
      ++lowerings_[op];
    };
    emit(instruction::Compute{counted, std::move(inputs), {output}, program_.add_source({op, ""})});
    return output;
  }
  Slot binary(BinaryKind kind, Slot a, Slot b) {
    return node(std::string(name_of(kind)), {a, b}, [kind](TracedNode& n) {
      n.set_output(0, n.builder().binary(kind, n.input(0), n.input(1)));
    });
  }
  Slot gather(Slot data, Slot indices) {
    return node("gather", {data, indices}, [](TracedNode& n) {
      n.set_output(0, n.builder().add(op::Gather{}, {n.input(0), n.input(1)}));
    });
  }
  Slot positive_places(Slot x) {
    return node("find", {binary(BinaryKind::less, constant(floats({0})), x)}, [](TracedNode& n) {
      const ValueIds found = n.builder().add_all(op::FindTrue{}, {n.input(0)});
      n.set_trimmed_output(0, found[0], 0, found[1]);
    });
  }

  /// `for (i = 0; i < count; ++i) body(i)`
  void repeat(Slot count, const std::function<void(Slot)>& body) {
    const Slot i = copy_of(constant(integer(0)));
    const Label head = program_.add_label();
    const Label end = program_.add_label();
    program_.place(head);
    emit(instruction::Jump{end, binary(BinaryKind::less, i, count)});
    body(i);
    emit(instruction::Move{{binary(BinaryKind::add, i, constant(integer(1)))}, {i}});
    emit(instruction::Jump{head});
    program_.place(end);
  }

  Session finish(const std::vector<Slot>& outputs, const Options& options = {}) {
    program_.outputs = outputs;
    program_.output_specs.resize(outputs.size());
    return Session(ModelAccess::make("program", program_), options);
  }

  /// A running total of elements picked from a table, which fails on an index out of range.
  Session accumulator() {
    const Slot total = variable(floats({}, {0}));
    const Slot picked = gather(constant(floats({1, 10})), input({int64}));
    emit(instruction::Move{{binary(BinaryKind::add, total, picked)}, {total}});
    return finish({total});
  }

  Program program_;
  std::map<std::string, int> lowerings_;
};

inline float pick(const Session& accumulator, int64_t index) {
  return values_of(accumulator.run({integer(index)})[0])[0];
}

}  // namespace ulna::test
