#include "session/engine.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "program/watching.hpp"
#include "session/likely_shapes.hpp"

namespace ulna {
namespace {

std::vector<Buffer> hold_constants_of_runs(const Context& context, const Traceable& code) {
  std::vector<Buffer> held;
  const auto hold = [&](Slot slot) {
    if (const Constant& value = code.program.initial(slot).constant)
      held.push_back(value.get(context));
  };
  std::ranges::for_each(code.program.outputs, hold);
  std::ranges::for_each(code.flow.preset(), hold);
  for (const Slot slot : code.flow.variables()) {
    // Zeros are better made again at each reset.
    if (code.program.initial(slot).constant.is_stored()) hold(slot);
  }
  for (const Instruction& step : code.program.instructions) {
    if (const auto* node = std::get_if<instruction::OnSequence>(&step);
        node && node->op.reads_sequence())
      std::ranges::for_each(node->inputs, hold);
  }
  return held;
}

}  // namespace

Engine::Engine(const Context& context, Model model, Options options, CallLimits limits)
    : model_(std::move(model)),
      options_(std::move(options)),
      limits_(std::move(limits)),
      shapes_(choose_shapes(model_.inputs(), options_)),
      held_(hold_constants_of_runs(context, code())),
      stages_(code(), options_, ModelAccess::cache(model_)) {}

std::vector<Tensor> Engine::interpret(const Context& context, const RunRequest& request,
                                      Variables& variables) try {
  const auto turn = variables.take_turn_if_any(context);
  // One that fails still holds tensors of its run, and is not used again.
  std::unique_ptr<Interpreter> interpreter = take_interpreter();
  // Shapes that the user has named have a plan of their own.
  const bool named =
      shapes_.known && std::ranges::equal(request.inputs, shapes_.shapes, {}, &Tensor::shape);
  std::vector<Tensor> outputs = interpreter->interpret(
      context, request, variables, named ? Planning::fixed_inputs : Planning::moving);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(interpreter));
  return outputs;
} catch (...) {
  rethrow_at(describe([&](size_t input) { return request.inputs[input].shape(); }));
}

std::shared_ptr<const PlannedStage> Engine::first_stage(const Context& context,
                                                        std::span<const Shape> shapes,
                                                        const Variables& variables) try {
  const auto turn = variables.take_turn_if_any(context);
  return Interpreter(code(), stages_).first_stage(context, shapes, variables);
} catch (...) {
  rethrow_at(describe([&](size_t input) { return shapes[input]; }));
}

void Engine::prepare(const Context& context, const Variables& variables) try {
  // A plan that is for guessed extents alone would never be used.
  if (!stages_.takes_moving_extents()) return;
  const auto turn = variables.take_turn_if_any(context);
  const auto rehearse = [&](std::span<const Shape> shapes, Planning planning) {
    return Interpreter(code(), stages_).rehearse(context, shapes, variables, planning);
  };
  if (shapes_.known) {
    rehearse(shapes_.shapes, Planning::fixed_inputs);
    return;
  }
  for (const std::vector<Shape>& shapes : likely_shapes(code().program)) {
    if (rehearse(shapes, Planning::moving)) return;
  }
} catch (...) {
  rethrow_at(ModelAccess::name(model_));
}

std::unique_ptr<Interpreter> Engine::take_interpreter() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Interpreter> interpreter = std::move(idle_.back());
    idle_.pop_back();
    return interpreter;
  }
  return std::make_unique<Interpreter>(code(), stages_);
}

std::shared_ptr<Engine> Engine::watching(const Context& context,
                                         const std::vector<std::string>& names) {
  if (const std::scoped_lock lock(mutex_); watching_ && names == watched_) return watching_;
  const auto made = std::make_shared<Engine>(
      context, ModelAccess::with_program(model_, with_watches(code(), names)), options_, limits_);
  std::shared_ptr<Engine> replaced;  // Freed after the lock is.
  std::vector<std::string> watched = names;
  const std::scoped_lock lock(mutex_);
  replaced = std::exchange(watching_, made);
  watched_.swap(watched);
  return made;
}

std::string Engine::describe(FunctionRef<Shape(size_t)> shape_of) const {
  std::vector<std::string> chosen;
  for (size_t i = 0; i < model_.inputs().size(); ++i) {
    const TensorSpec& spec = model_.inputs()[i];
    if (!has_fixed_shape(spec) && !is_held_as_sequence(spec))
      chosen.push_back(text("{} {}", quote(spec.name), shape_of(i)));
  }
  // A language model has dozens of caches, and the first shows what they are like.
  constexpr size_t most_shown = 6;
  if (chosen.size() > most_shown) {
    const size_t hidden = chosen.size() - (most_shown - 1);
    chosen.resize(most_shown);
    chosen.back() = text("and {} more", hidden);
  }
  const std::string& name = ModelAccess::name(model_);
  return chosen.empty() ? name : text("{}, given {}", name, join(chosen));
}

std::shared_ptr<Engine> Engine::for_signature(const Context& context, const std::string& name) {
  const Program& own = code().program;
  check_argument(std::ranges::count(own.signatures, name) > 0,
                 "there is no signature {}; the model has {}", quote(name),
                 own.signatures.empty() ? "none" : join(own.signatures));
  if (name == own.signature) return shared_from_this();
  if (const std::scoped_lock lock(mutex_); signatures_.contains(name)) return signatures_[name];

  Model model = ModelAccess::with_program(model_, own.with_signature(name));
  check_supported(model.unsupported().empty(), "Ulna doesn't support {}",
                  join(model.unsupported(), "; "));
  Options options = options_;
  // Those name the inputs of this signature.
  options.shapes.clear();
  model = ModelAccess::resized(model, options);
  const auto made =
      std::make_shared<Engine>(context, std::move(model), std::move(options), limits_);
  const std::scoped_lock lock(mutex_);
  return signatures_.try_emplace(name, made).first->second;
}

}  // namespace ulna
