#include "session/gl_run.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/ports.hpp"
#include "base/tensor_info.hpp"
#include "runtime/runtime.hpp"

namespace ulna {
namespace {

int find_gl_factory(const Runtime& runtime) {
  const auto found = std::ranges::find_if(runtime.factories(), [](const FactoryEntry& entry) {
    return entry.capabilities.copies_gl_objects;
  });
  check_argument(found != runtime.factories().end(),
                 "no back end of this session takes GL objects; list gles, and set gles.context");
  return static_cast<int>(found - runtime.factories().begin());
}

/// Whether the stage's plan reads only the model's inputs, and writes each of its outputs.
bool is_whole_model(const PlannedStage& planned, const Traceable& code) {
  const Program& program = code.program;
  const auto is_input = [&](Slot slot) { return std::ranges::count(program.inputs, slot) > 0; };
  const auto is_output = [](const PlannedStage::Output& x) { return x.model_output && !x.moving; };
  return planned.plan && planned.stage.next == program.instructions.size() &&
         code.flow.variables().empty() && std::ranges::all_of(planned.stage.inputs, is_input) &&
         planned.outputs.size() == program.outputs.size() &&
         std::ranges::all_of(planned.outputs, is_output);
}

class GlRun {
 public:
  GlRun(const Context& context, Engine& engine, std::span<const GlOperand> inputs,
        std::span<const GlOperand> outputs)
      : context_(context), engine_(engine), inputs_(inputs), outputs_(outputs) {
    check_count(model_.inputs(), inputs.size(), "input");
    for (size_t i = 0; i < inputs.size(); ++i) shapes_.push_back(checked_shape(i));
    if (!outputs.empty()) check_outputs();
  }

  std::vector<Tensor> run(Variables& variables) const {
    const std::shared_ptr<const PlannedStage> first =
        engine_.first_stage(context_, shapes_, variables);
    if (is_whole_model(*first, engine_.code())) return run_plan(*first);

    std::vector<Tensor> inputs(inputs_.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = on_host(i);
    std::vector<Tensor> results = engine_.interpret(context_, {.inputs = inputs}, variables);
    if (outputs_.empty()) return results;
    check_places([&](size_t i) { return results[i].info(); });
    for (size_t i = 0; i < results.size(); ++i) deliver(results[i], outputs_[i]);
    return {};
  }

 private:
  Shape checked_shape(size_t input) const {
    const TensorSpec& spec = model_.inputs()[input];
    if (const auto* tensor = std::get_if<Tensor>(&inputs_[input])) {
      check_input(spec, *tensor);
      return tensor->shape();
    }
    check_argument(engine_.knows_shapes() || has_fixed_shape(spec),
                   "input {:?} is a GL object, which has no shape; give the session every input's",
                   spec.name);
    return engine_.shapes()[input];
  }

  void check_outputs() const {
    // Empty tensors overlap nothing.
    std::vector<Tensor> on_host(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      check_argument(!std::holds_alternative<GlTexture>(outputs_[i]),
                     "output {:?} can't be a texture; give a buffer", model_.outputs()[i].name);
      if (const auto* tensor = std::get_if<Tensor>(&outputs_[i])) on_host[i] = *tensor;
    }
    check_output_buffers(model_.outputs(), on_host);
  }

  /// Once the results' shapes are known.
  void check_places(FunctionRef<TensorInfo(size_t)> info_of) const {
    const std::span<const TensorSpec> specs = model_.outputs();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const auto* tensor = std::get_if<Tensor>(&outputs_[i]))
        check_output_buffer(specs[i], *tensor, info_of(i));
      const auto* buffer = std::get_if<GlBuffer>(&outputs_[i]);
      for (size_t j = 0; buffer != nullptr && j < outputs_.size(); ++j) {
        const auto* other = std::get_if<GlBuffer>(&outputs_[j]);
        check_argument(j == i || other == nullptr || other->name != buffer->name ||
                           other->offset < buffer->offset ||
                           other->offset - buffer->offset >= info_of(i).bytes(),
                       "the buffers for outputs {:?} and {:?} overlap; give each its own",
                       specs[i].name, specs[j].name);
      }
    }
  }

  std::vector<Tensor> run_plan(const PlannedStage& planned) const {
    const Plan& plan = *planned.plan;
    const std::vector<Slot>& slots = engine_.code().program.inputs;
    std::vector<Tensor> inputs;
    std::vector<const GlOperand*> gl_inputs;
    for (const Slot slot : planned.stage.inputs) {
      const size_t i = std::ranges::find(slots, slot) - slots.begin();
      const bool stays =
          !std::holds_alternative<Tensor>(inputs_[i]) && plan.takes_gl_input(inputs.size());
      gl_inputs.push_back(stays ? &inputs_[i] : nullptr);
      inputs.push_back(stays ? Tensor() : on_host(i));
    }

    // By the model's order of outputs.
    std::vector<TensorInfo> infos(planned.outputs.size());
    for (const PlannedStage::Output& output : planned.outputs)
      infos[output.model_output.value()] = output.info;
    check_places([&](size_t i) { return infos[i]; });
    std::vector<Tensor> results(infos.size());
    std::vector<Tensor> outputs;
    std::vector<const GlOperand*> gl_outputs;
    for (const PlannedStage::Output& output : planned.outputs) {
      const size_t i = output.model_output.value();
      const bool stays = !outputs_.empty() && std::holds_alternative<GlBuffer>(outputs_[i]) &&
                         plan.takes_gl_output(outputs.size());
      gl_outputs.push_back(stays ? &outputs_[i] : nullptr);
      if (!stays) results[i] = as_declared(new_tensor(infos[i]), model_.outputs()[i]);
      outputs.push_back(results[i]);
    }

    plan.execute(context_, inputs, outputs, nullptr, {}, {gl_inputs, gl_outputs});
    if (outputs_.empty()) return results;
    for (size_t port = 0; port < outputs.size(); ++port) {
      if (gl_outputs[port] == nullptr)
        deliver(outputs[port], outputs_[planned.outputs[port].model_output.value()]);
    }
    return {};
  }

  Tensor new_tensor(const TensorInfo& info) const {
    context_.require_room(info.bytes());
    return Tensor(info);
  }

  std::unique_ptr<TensorHandle> on_device(const TensorInfo& info) const {
    std::unique_ptr<TensorHandle> handle = engine_.runtime().make_handle(factory_, info);
    handle->allocate();
    return handle;
  }

  Tensor on_host(size_t input) const {
    if (const auto* tensor = std::get_if<Tensor>(&inputs_[input])) return *tensor;
    const Tensor tensor = new_tensor(with_shape(model_.inputs()[input].info, shapes_[input]));
    const std::unique_ptr<TensorHandle> handle = on_device(tensor.info());
    copy_from_gl(inputs_[input], *handle);
    copy_out(*handle, tensor.mutable_bytes());
    return tensor;
  }

  void deliver(const Tensor& result, const GlOperand& place) const {
    if (const auto* tensor = std::get_if<Tensor>(&place)) {
      std::ranges::copy(result.bytes(), tensor->mutable_bytes().begin());
      return;
    }
    const std::unique_ptr<TensorHandle> handle = on_device(result.info());
    copy_in(result.bytes(), *handle);
    handle->copy_to(std::get<GlBuffer>(place));
  }

  const Context& context_;
  Engine& engine_;
  const Model& model_ = engine_.model();
  int factory_ = find_gl_factory(engine_.runtime());
  std::span<const GlOperand> inputs_;
  std::span<const GlOperand> outputs_;
  std::vector<Shape> shapes_;
};

}  // namespace

std::vector<Tensor> run_with_gl(const Context& context, Engine& engine, Variables& variables,
                                std::span<const GlOperand> inputs,
                                std::span<const GlOperand> outputs) {
  require_plain_ports(engine.model().inputs(), engine.model().outputs(), "a run with GL objects",
                      "use an ordinary run");
  return GlRun(context, engine, inputs, outputs).run(variables);
}

}  // namespace ulna
