#include "backends/tosa/backend.hpp"

#include <array>
#include <atomic>
#include <filesystem>

#include <ulna/backend/host_handle.hpp>

#include "backends/cpu/backend.hpp"
#include "backends/reference/backend.hpp"
#include "backends/tosa/translator.hpp"
#include "base/fail.hpp"
#include "formats/tosa/importer.hpp"
#include "os/draft_file.hpp"
#include "passes/passes.hpp"
#include "program/whole_graph.hpp"
#include "runtime/plan.hpp"
#include "runtime/runtime.hpp"

namespace ulna::tosa {
namespace {

using Blob = std::vector<std::byte>;

constexpr const char* backend_id = "tosa";

/// Dense tensors in host memory, which is what a TOSA graph takes and gives.
class HandleFactory final : public TensorHandleFactory {
 public:
  std::string id() const override { return backend_id; }

  HandleCapabilities capabilities() const override {
    return {.imports = MemorySource::host, .exports = MemorySource::host};
  }

  std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                     const std::shared_ptr<Allocator>& allocator) const override {
    return std::make_unique<OwningTensorHandle>(info, allocator);
  }
};

/// Reads a blob as it would a file, and knows nothing else of the model.
Graph read_graph(const Context& context, const Blob& blob) {
  const Traceable code(import_model(ModelFile::copy_of(blob), {}));
  std::vector<Shape> shapes;
  shapes.reserve(code.program.input_specs.size());
  for (const TensorSpec& input : code.program.input_specs) shapes.push_back(input.info.shape);
  return simplify(context, whole_graph(context, code, shapes, false), {});
}

class GraphWorkload final : public Workload {
 public:
  GraphWorkload(const Context& context, const Blob& blob, std::shared_ptr<const Runtime> runtime)
      : plan_(context, std::move(runtime), read_graph(context, blob)) {}

  WorkloadTraits traits() const override { return {.kernel = "tosa graph"}; }

  void run(const Operands& operands) const override {
    plan_.execute(operands.context, borrow<const std::byte>(plan_.graph().inputs, operands.inputs),
                  borrow<std::byte>(plan_.graph().outputs, operands.outputs));
  }

 private:
  template <class Byte>
  std::vector<Tensor> borrow(std::span<const ValueId> ids,
                             std::span<TensorHandle* const> handles) const {
    std::vector<Tensor> tensors(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      const TensorInfo& info = plan_.graph().info(ids[i]);
      Byte* first = static_cast<const HostTensorHandle*>(handles[i])->address();
      tensors[i] = Tensor::borrow(info, std::span(first, info.bytes()));
    }
    return tensors;
  }

  Plan plan_;
};

std::shared_ptr<const Runtime> host_runtime(const Options& options) {
  return std::make_shared<const Runtime>(
      Options{.threads = options.threads, .fast_math = options.fast_math, .isa = options.isa},
      std::array{cpu::backend_info(), reference::backend_info()});
}

class TosaBackend final : public Backend {
 public:
  TosaBackend(const Options& options, const std::string& dump)
      : exact_(options.exact), dump_(dump), inner_(host_runtime(options)) {}

  std::vector<OperatorVersion> operators() const override { return Translator::operators(); }

  /// A node is supported if it would make a whole graph by itself.
  Support supports(const NodeView& node) const override {
    Translator trial(node.context(), exact_);
    try {
      for (size_t i = 0; i < node.input_count(); ++i) {
        if (!node.input(i).is_constant()) trial.add_input(node.input(i), {});
      }
      trial.add_node(node);
      for (size_t i = 0; i < node.output_count(); ++i) trial.add_output(node.output(i), {});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw;
      return Support::no(error.what());
    }
    return Support::yes();
  }

  Rewrite rewrite(const SubgraphView& subgraph) const override {
    Substitution whole{.nodes = subgraph.nodes(),
                       .name = backend_id,
                       .inputs = subgraph.inputs_of(subgraph.nodes()),
                       .outputs = subgraph.outputs_of(subgraph.nodes())};
    Translator translator(subgraph.nodes().front().context(), exact_);
    for (size_t i = 0; i < whole.inputs.size(); ++i)
      translator.add_input(whole.inputs[i], text("input_{}", i));
    for (const NodeView& node : whole.nodes) translator.add_node(node);
    for (size_t i = 0; i < whole.outputs.size(); ++i)
      translator.add_output(whole.outputs[i], text("output_{}", i));
    auto blob = std::make_shared<const Blob>(std::move(translator).serialize());
    if (!dump_.empty()) {
      DraftFile file(dump_ / text("partition_{}.tosa", dumped_++));
      file.append(*blob);
      file.commit();
    }
    whole.blob = std::move(blob);
    return {.substitutions = {std::move(whole)}};
  }

  std::unique_ptr<Workload> make_workload(const NodeView& node) const override {
    // A blob has a new key in every process, so caching its weights would only fill the folder.
    const Context context = node.context().with_constant_cache(nullptr);
    return std::make_unique<GraphWorkload>(context, *static_cast<const Blob*>(node.blob().get()),
                                           inner_);
  }

  void register_factories(HandleFactoryRegistry& registry) override {
    registry.add(std::make_shared<HandleFactory>());
    registry.pair(backend_id, backend_id);
  }
  std::vector<std::string> factory_preferences() override { return {backend_id}; }
  std::shared_ptr<Allocator> default_allocator() override { return host_allocator(); }
  MemoryManager memory_manager(MemoryManager proposed) override {
    proposed.name = backend_id;
    return proposed;
  }

 private:
  bool exact_;
  std::filesystem::path dump_;
  mutable std::atomic<int> dumped_ = 0;
  /// Where workloads run their graphs.
  std::shared_ptr<const Runtime> inner_;
};

}  // namespace

BackendInfo backend_info() {
  return {.id = backend_id,
          .description = "Compiles to TOSA 1.0, and runs the result on this machine's processor",
          .options = {{"dump", "", "A folder in which to write each partition as a .tosa file"}},
          .make = [](const Options& options, const BackendOptionValues& values) {
            return std::make_unique<TosaBackend>(options, values.at("dump"));
          }};
}

}  // namespace ulna::tosa
