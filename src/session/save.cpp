#include <algorithm>

#include <ulna/save.hpp>

#include "backends/tosa/translator.hpp"
#include "base/built_formats.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "formats/saved/saved.hpp"
#include "os/draft_file.hpp"
#include "passes/editor.hpp"
#include "passes/passes.hpp"
#include "passes/rewrites.hpp"
#include "program/whole_graph.hpp"
#include "runtime/view_access.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/loading.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

std::vector<std::byte> translate_to_tosa(const Context& context, const Model& model,
                                         const Options& options) {
  const Traceable& code = ModelAccess::code(model);
  check_supported(code.flow.variables().empty(),
                  "the model keeps state between runs, which TOSA's profiles can't; export it "
                  "with its state as inputs and outputs");
  const std::vector<Shape> shapes = choose_shapes(model.inputs(), options).shapes;
  const std::vector<OperatorVersion> known = tosa::Translator::operators();
  const auto is_unknown = [&](const Node& node) {
    return std::ranges::count(known, node.op.kind(), &OperatorVersion::kind) == 0;
  };
  const Graph graph = simplify(context, whole_graph(context, code, shapes, options.exact),
                               {.exact = options.exact, .is_unknown = is_unknown});
  tosa::Translator translator(context, options.exact);
  std::vector<std::string> refusals;
  const auto attempt = [&](const std::string& subject, FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw;
      refusals.push_back(text("{}: TOSA {}", subject, error.what()));
    }
  };

  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const std::string& name = model.inputs()[i].name;
    attempt("input " + quote(name),
            [&] { translator.add_input(tensor_view(context, graph, graph.inputs[i]), name); });
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const NodeView node = node_view(context, graph, i);
    attempt(node.origin(), [&] { translator.add_node(node); });
  }
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    attempt("output " + quote(name),
            [&] { translator.add_output(tensor_view(context, graph, graph.outputs[i]), name); });
  }

  // One node of the file is often several of the core's.
  refusals.erase(std::unique(refusals.begin(), refusals.end()), refusals.end());
  check_supported(refusals.empty(),
                  "these have no TOSA form:\n  {}\nExport the model without them, or run it with "
                  "the back ends tosa,reference, whose option tosa.dump writes out the rest.",
                  join(refusals, "\n  "));
  return std::move(translator).serialize();
}

Graph needed_graph(const Context& context, const Traceable& code, std::span<const Shape> shapes,
                   bool exact) {
  passes::Editor editor(context, whole_graph(context, code, shapes, exact));
  // Weights that the model dequantises are saved as their integers.
  for (const auto rewrite : {passes::multiply_by_blocks, passes::gather_before_widening}) {
    editor.sweep([&](const Node& node) { return rewrite(editor, node); });
  }
  return std::move(editor).finish();
}

void save_graph(const Context& context, const Model& model, const Options& options,
                const std::filesystem::path& path) {
  const Traceable& code = ModelAccess::code(model);
  const std::vector<Shape> shapes = choose_shapes(model.inputs(), options).shapes;
  saved::SavedModel content{.graph = needed_graph(context, code, shapes, options.exact),
                            .inputs = code.program.input_specs,
                            .outputs = code.program.output_specs,
                            .metadata = model.metadata()};
  for (const Slot slot : code.flow.variables()) {
    content.state.push_back(code.program.initial(slot).constant);
  }
  // Nearly every node just names its rounding rule, but a few are lowered otherwise under `exact`.
  content.serves_exact =
      to_string(needed_graph(context, code, shapes, true)) == to_string(content.graph);
  saved::write(context, content, path);
}

void fix_shape(TensorSpec& spec, const Shape& shape) {
  spec.has_rank = true;
  spec.info.shape = spec.default_shape = shape;
}

/// The inputs that the user has fixed, and the outputs too if that settles them.
void record_shapes(const Context& context, const Model& model, const Options& options,
                   saved::Package& package) {
  const Traceable& code = ModelAccess::code(model);
  package.inputs = code.program.input_specs;
  package.outputs = code.program.output_specs;
  const InputShapes chosen = choose_shapes(model.inputs(), options);
  // With `free_shapes`, they are only those to plan for.
  if (options.free_shapes || options.shapes.empty()) return;
  for (const auto& [name, shape] : options.shapes) {
    TensorSpec& spec = package.inputs[find_input(model.inputs(), name)];
    if (!is_held_as_sequence(spec)) fix_shape(spec, shape);
  }
  if (!chosen.known) return;
  const auto outputs = whole_outputs(context, code, chosen.shapes);
  for (size_t i = 0; outputs && i < outputs->size(); ++i) {
    if (!is_held_as_sequence(package.outputs[i]))
      fix_shape(package.outputs[i], (*outputs)[i].shape);
  }
}

}  // namespace

std::vector<std::byte> export_tosa(const Model& original, const Options& given) {
  if constexpr (!with_tosa.is_on) with_tosa.refuse();
  ModelAccess::check_runnable(original);
  Options options = given;
  const Model model = ModelAccess::resized(original, options);
  return call_on(ModelAccess::name(model), options, [&](const Context& context) {
    return translate_to_tosa(context, model, options);
  });
}

void save(const Model& original, const std::filesystem::path& path, const Options& given) {
  if (path.extension() == ".tosa") {
    const std::vector<std::byte> bytes = export_tosa(original, given);
    DraftFile file(path);
    file.append(bytes);
    file.commit();
    return;
  }
  check_argument(path.extension() == ".ulna", "a model is saved as .ulna or .tosa, not as {}",
                 quote(path.string()));
  ModelAccess::check_runnable(original);
  Options options = given;
  const Model model = ModelAccess::resized(original, options);
  // Damaged metadata is found now, while the original is still at hand.
  model.metadata();
  call_on(ModelAccess::name(model), options, [&](const Context& context) {
    if (!ModelAccess::origin(model).source) return save_graph(context, model, options, path);
    saved::Package package{.signature = ModelAccess::code(model).program.signature};
    add_to_package(package, package.main, model);
    record_shapes(context, model, options, package);
    saved::write(package, path);
  });
}

}  // namespace ulna
