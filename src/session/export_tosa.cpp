#include <algorithm>

#include <ulna/save.hpp>

#include "backends/tosa/translator.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "passes/passes.hpp"
#include "program/whole_graph.hpp"
#include "runtime/view_access.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

std::vector<std::byte> translate(const Context& context, const Model& model,
                                 const Options& options) {
  const Traceable& code = ModelAccess::code(model);
  check_supported(code.flow.variables().empty(),
                  "the model keeps state between runs, which TOSA's profiles can't; export it "
                  "with its state as inputs and outputs");
  const std::vector<Shape> shapes = choose_shapes(model.inputs(), options).shapes;
  const Graph graph = simplify(context, whole_graph(context, code, shapes, options.exact),
                               {.exact = options.exact});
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

}  // namespace

std::vector<std::byte> export_tosa(const Model& model, const Options& options) {
  ModelAccess::check_runnable(model);
  return call_on(ModelAccess::name(model), options,
                 [&](const Context& context) { return translate(context, model, options); });
}

}  // namespace ulna
