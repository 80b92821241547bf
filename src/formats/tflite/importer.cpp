#include "formats/tflite/importer.hpp"

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/tflite/metadata.hpp"
#include "formats/tflite/reader.hpp"
#include "formats/tflite/to_program.hpp"

namespace ulna::tflite {
namespace {

/// The signature to run. Without a name that is the first subgraph's, if it has one.
Signature select_signature(const Structure& structure, const std::string& name,
                           const std::vector<std::string>& names) {
  for (const Signature& signature : structure.signatures) {
    if (name.empty() ? signature.subgraph == 0 : signature.name == name) return signature;
  }
  check_argument(name.empty(), "there is no signature {:?}; the model has {}", name,
                 names.empty() ? "none" : join(names));
  return {};
}

std::vector<TensorSpec> specs_of(const Declarations& tensors,
                                 std::span<const Signature::Alias> aliases, bool inputs) {
  std::multimap<const Declaration*, std::string> names;
  for (const Signature::Alias& alias : aliases) names.emplace(alias.tensor, alias.name);

  std::vector<TensorSpec> specs;
  for (const Declaration* tensor : tensors) {
    // Old files don't say whether an empty shape is a scalar's, but an input's can only be that.
    TensorSpec spec{tensor->name, with_shape(tensor->info, tensor->free_shape),
                    inputs || tensor->has_rank};
    if (tensor->kind == Declaration::Kind::complex) spec.info.type = DataType::complex64;
    spec.default_shape = tensor->info.shape;
    spec.index = tensor->index;
    const auto [first, last] = names.equal_range(tensor);
    for (auto entry = first; entry != last; ++entry) spec.aliases.push_back(entry->second);
    // A tensor may be listed twice, and an alias must select one output.
    names.erase(first, last);
    specs.push_back(std::move(spec));
  }
  return specs;
}

Program import_signature(const std::shared_ptr<const ModelFile>& file,
                         const std::shared_ptr<const Structure>& structure,
                         const LoadOptions& options, const Initialisers* shared) {
  Program program;
  program.format = "TFLite";
  for (const Signature& signature : structure->signatures) {
    program.signatures.push_back(signature.name);
  }
  const Signature signature = select_signature(*structure, options.signature, program.signatures);
  program.signature = signature.name;
  const Subgraph& entry = structure->subgraphs[signature.subgraph];
  program.input_specs = specs_of(entry.inputs, signature.inputs, true);
  program.output_specs = specs_of(entry.outputs, signature.outputs, false);
  program.list_tensors = [structure, &entry] { return specs_of(entry.tensors, {}, false); };
  program.resizes_inputs = true;
  if (structure->metadata) {
    program.read_metadata = [file, structure, subgraph = signature.subgraph](MetadataPart part) {
      return read_metadata(*file, *structure, subgraph, part);
    };
  }
  const Initialisers done = to_program(structure, signature.subgraph, options, shared, program);
  program.with_signature = [file, structure, options, done](const std::string& name) {
    LoadOptions chosen = options;
    chosen.signature = name;
    return import_signature(file, structure, chosen, &done);
  };
  return program;
}

}  // namespace

bool recognises(std::span<const std::byte> bytes) {
  return flat::has_identifier(bytes, "TFL3");
}

Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options) {
  return import_signature(file, read_structure(file, options.external_buffers), options, nullptr);
}

}  // namespace ulna::tflite
