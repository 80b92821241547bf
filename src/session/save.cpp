#include <ulna/save.hpp>

#include "base/fail.hpp"
#include "formats/saved/saved.hpp"
#include "os/draft_file.hpp"
#include "passes/editor.hpp"
#include "program/whole_graph.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

Graph needed_graph(const Context& context, const Traceable& code, std::span<const Shape> shapes,
                   bool exact) {
  return passes::Editor(context, whole_graph(context, code, shapes, exact)).finish();
}

}  // namespace

void save(const Model& model, const std::filesystem::path& path, const Options& options) {
  if (path.extension() == ".tosa") {
    const std::vector<std::byte> bytes = export_tosa(model, options);
    DraftFile file(path);
    file.append(bytes);
    file.commit();
    return;
  }
  check_argument(path.extension() == ".ulna", "a model is saved as .ulna or .tosa, not as {}",
                 quote(path.string()));
  ModelAccess::check_runnable(model);
  const Traceable& code = ModelAccess::code(model);
  saved::SavedModel content{.inputs = code.program.input_specs,
                            .outputs = code.program.output_specs,
                            .metadata = model.metadata()};
  for (const Slot slot : code.flow.variables()) {
    content.state.push_back(code.program.slots[index_of(slot)].initial.constant);
  }
  call_on(ModelAccess::name(model), options, [&](const Context& context) {
    const std::vector<Shape> shapes = choose_shapes(model.inputs(), options).shapes;
    content.graph = needed_graph(context, code, shapes, options.exact);
    // Nearly every node just names its rounding rule, but a few are lowered otherwise under
    // `exact`.
    content.serves_exact =
        to_string(needed_graph(context, code, shapes, true)) == to_string(content.graph);
    saved::write(context, content, path);
  });
}

}  // namespace ulna
