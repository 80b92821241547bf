// `ulna convert`.

#include <filesystem>

#include <ulna/save.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "language.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

/// A TOSA file has no place for quantisation, so this says what its integers stand for.
void print_tensors(const char* title, std::span<const TensorSpec> written,
                   std::span<const TensorSpec> original) {
  print_line(title);
  Table table("lll");
  for (size_t i = 0; i < written.size(); ++i) {
    const Quantization& quantization = original[i].info.quantization;
    table.add({written[i].name, declared_type(written[i]),
               quantization.per_channel() ? "" : to_text(quantization)});
  }
  table.print();
}

void convert_language_model(const ModelArguments& arguments, const std::string& destination) {
  const Generator generator = load_generator(arguments);
  Destinations destinations;
  for (const auto& path : generator.files()) destinations.protect(path);
  destinations.claim(destination, FileKind::saved_model);
  save(generator, destination);
  arguments.json ? print(file_json(destination)) : print_line("Wrote " + destination);
}

}  // namespace

void convert_command(const ModelArguments& arguments, const std::string& destination) {
  const std::filesystem::path path(destination);
  if (path.extension() != ".ulna" && path.extension() != ".tosa") {
    throw UsageError(
        text("the output should end in .tosa or .ulna, but it is {}", quote(destination)));
  }
  if (is_language_model(arguments)) return convert_language_model(arguments, destination);
  const Model model = load_model(arguments);
  destinations_of(model, arguments)
      .claim(path, path.extension() == ".ulna" ? FileKind::saved_model : FileKind::tosa_model);
  with_shape_advice(model, arguments,
                    [&] { save(model, path, resolved_options(model, arguments)); });
  // What went into a pipe can't be read back to be described.
  if (!std::filesystem::is_regular_file(path)) {
    return arguments.json ? print(file_json(destination)) : print_line("Wrote " + destination);
  }
  const Conversion conversion{destination, std::filesystem::file_size(path), model,
                              Model::load(path)};

  if (arguments.json) return print(to_json(conversion));
  print_line(text("Wrote {}: {}, {}", destination, conversion.written.format(),
                  bytes_text(conversion.bytes)));
  print_tensors("Inputs", conversion.written.inputs(), model.inputs());
  print_tensors("Outputs", conversion.written.outputs(), model.outputs());
}

}  // namespace ulna::cli
