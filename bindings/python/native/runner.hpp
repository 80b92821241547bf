#pragma once

#include <vector>

#include <ulna/session.hpp>

#include "casters.hpp"

namespace ulna::python {

/// A session that takes and gives NumPy arrays. Dense arrays of the right type, in a list or a
/// dict, never touch Python code. Anything else is converted or refused by `ulna._arrays`.
class Runner {
 public:
  explicit Runner(Session session);

  Session& session() { return session_; }
  const nb::tuple& input_records() const { return inputs_.records; }
  const nb::tuple& output_records() const { return outputs_.records; }

  nb::dict run(nb::handle inputs, nb::handle out) const;
  /// The same for arguments that are the inputs, or one mapping of them. It gives a lone output as
  /// it is and several as a tuple.
  nb::object call_with(const nb::args& inputs, nb::handle out) const;
  nb::tuple profile(nb::handle inputs) const;
  /// Each item is a dense array, or the fields of a GL object. Without `outputs` it gives them.
  nb::tuple run_gl(const nb::list& inputs, const nb::list& outputs) const;

  /// Views of the caller's objects. Another thread may empty the caller's list during a run, so
  /// the references here are what keeps the memory alive.
  struct Bound {
    std::vector<nb::object> objects;
    std::vector<nb::object> converted;
    std::vector<Tensor> tensors;
  };

  Bound bind_inputs(nb::handle inputs) const { return bind(inputs_, inputs); }

 private:
  enum class Role { input, output };

  /// The model's inputs, or its outputs.
  struct Side {
    Side(Role role, std::span<const TensorSpec> specs);

    Role role;
    std::span<const TensorSpec> specs;
    nb::tuple records;
    std::vector<nb::object> names;
  };

  static std::vector<nb::object> in_order(const Side& side, nb::handle values);
  static Bound bind(const Side& side, nb::handle values);
  static std::vector<GlOperand> bind_gl(const Side& side, const nb::list& items);
  std::vector<nb::object> results(nb::handle inputs, nb::handle out) const;
  /// For a model with sequences, maps or optionals.
  std::vector<nb::object> results_of_any(nb::handle inputs) const;

  Session session_;
  Side inputs_;
  Side outputs_;
  bool has_containers_ = false;
};

/// Binds what lies between running a model and shipping it. `ulna._session` checks the arguments.
void define_tools(nb::module_& module, nb::class_<Runner>& runner);

}  // namespace ulna::python
