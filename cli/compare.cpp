// `ulna compare`.

#include <algorithm>

#include <ulna/save.hpp>

#include "base/fail.hpp"
#include "files/file.hpp"
#include "files/npy.hpp"
#include "files/numbers.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

Tensor read_expected(const std::string& file, const std::string& name, const TensorInfo& info) {
  const std::string content = read_file(file);
  try {
    const Tensor tensor = is_npy(content)
                              ? parse_npy(content)
                              : parse_numbers(content, {name, info, true, {}, info.shape});
    check_argument(tensor.type() == info.type && tensor.shape() == info.shape,
                   "it holds {}, but output {} is {}; give the file of that output", tensor.info(),
                   quote(name), info);
    return tensor;
  } catch (const Error& error) {
    rethrow_at(file, error);
  }
}

std::vector<Findings::Expectation> check_files(const Session& session,
                                               const std::vector<Tensor>& inputs,
                                               const CompareArguments& compare) {
  const Ports ports = Ports::outputs(session.model());
  const std::vector<std::optional<std::string>> files = ports.assign(compare.expected);
  const std::vector<Tensor> outputs = session.run(inputs);
  std::vector<Findings::Expectation> expectations;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!files[i]) continue;
    // As `run --output` would have saved it, which widens bfloat16.
    const Tensor actual =
        outputs[i].type() == DataType::bfloat16 ? parse_npy(to_npy(outputs[i])) : outputs[i];
    const std::string& name = ports.specs[i].name;
    expectations.push_back(
        {name, *files[i],
         difference(actual, read_expected(*files[i], name, actual.info()), compare.tolerance)});
  }
  return expectations;
}

std::filesystem::path model_in(const std::filesystem::path& folder) {
  return folder / "model.ulna";
}

std::filesystem::path input_in(const std::filesystem::path& folder, size_t index) {
  return folder / text("input_{}.npy", index);
}

/// How many inputs the reproducer has isn't known yet, so this claims all that it could replace.
void claim_reproducer(const std::filesystem::path& folder, Destinations destinations) {
  const std::vector<std::filesystem::path> inputs = numbered_files(folder, "input_", ".npy");
  destinations.claim(model_in(folder), FileKind::saved_model);
  for (const auto& path : inputs) destinations.claim(path, FileKind::array);

  // An earlier reproducer has both parts. Either by itself is the user's own.
  std::error_code absent;
  const bool has_model = std::filesystem::is_regular_file(model_in(folder), absent);
  if (has_model != inputs.empty()) return;
  fail(ErrorKind::io,
       "can't write {}: it is no part of an earlier reproducer; choose another folder",
       quote((has_model ? model_in(folder) : inputs.front()).string()));
}

std::vector<std::string> write(const Comparison::Reproducer& reproducer,
                               const std::filesystem::path& folder) {
  std::vector<std::string> paths{model_in(folder)};
  FileBatch files;
  for (size_t i = 0; i < reproducer.inputs.size(); ++i) {
    files.add(paths.emplace_back(input_in(folder, i)), to_npy(reproducer.inputs[i]));
  }
  save(reproducer.model, paths.front());
  files.commit();
  return paths;
}

std::string error_text(const Difference& difference) {
  return difference.relative == 0 ? "0" : text("{:.1e}", difference.relative);
}

std::string verdict_of(const Difference& difference) {
  if (difference.largest == 0) return "equal";
  return text("{}: relative error {}, largest {:.3g}", difference.agrees ? "agrees" : "DIFFERS",
              error_text(difference), difference.largest);
}

void print_entries(const Comparison& comparison) {
  Table table("rrlllll");
  table.add({"error", "own", "", "operator", "back end", "from", "tensor"});
  for (const Comparison::Entry& entry : comparison.tensors) {
    table.add({error_text(entry.overall), error_text(entry.own), entry.own.agrees ? "" : "WRONG",
               entry.op, entry.backend, to_text(entry.sources), entry.tensor});
  }
  table.print();
  print_line();
}

void print_findings(const Findings& findings) {
  if (const std::optional<Comparison>& comparison = findings.comparison) {
    print_entries(*comparison);
    for (size_t i = 0; i < comparison->outputs.size(); ++i) {
      print_line(text("output {} {}", quote(findings.model.outputs()[i].name),
                      verdict_of(comparison->outputs[i])));
    }
  }
  for (const auto& [name, file, difference] : findings.expectations) {
    print_line(text("output {} beside {} {}", quote(name), file, verdict_of(difference)));
  }
  if (!findings.written.empty()) print_line("Wrote the reproducer " + join(findings.written, " "));
}

std::string explain(const Findings& findings) {
  if (!findings.comparison || findings.comparison->agrees) return "an output is not as expected";
  const Comparison& comparison = *findings.comparison;
  if (!comparison.culprit) {
    return "an output differs, but no node is wrong by itself; if rounding errors merely add up, "
           "raise --tolerance";
  }
  const Comparison::Entry& entry = comparison.tensors[*comparison.culprit];
  return text(
      "the first node that goes wrong by itself is {}, as {} on {}, with a relative error of {}",
      entry.sources.empty() ? entry.op : join(entry.sources, " + "), entry.op, entry.backend,
      error_text(entry.own));
}

}  // namespace

bool Findings::agrees() const {
  return (!comparison || comparison->agrees) &&
         std::ranges::all_of(expectations,
                             [](auto& expected) { return expected.difference.agrees; });
}

void compare_command(const ModelArguments& arguments, const CompareArguments& compare) {
  Findings findings{load_model(arguments)};
  const Model& model = findings.model;
  if (compare.output_folder) {
    const auto expected = Ports::outputs(model).assign(compare.expected);
    claim_reproducer(*compare.output_folder, destinations_of(model, arguments, expected));
  }
  const bool has_files = !compare.expected.empty();
  const std::vector<Input> inputs =
      read_inputs(model, arguments, has_files ? MissingInputs::ask : MissingInputs::randomise);
  with_shape_advice(model, arguments, [&] {
    const Session session = make_session(model, arguments, inputs);
    if (has_files) findings.expectations = check_files(session, tensors_of(inputs), compare);
    if (has_files && compare.against.empty()) return;
    const std::vector<std::string> against =
        compare.against.empty() ? std::vector<std::string>{"reference"} : compare.against;
    findings.comparison =
        ulna::compare(model, tensors_of(inputs), session.options(), against, compare.tolerance);
  });
  if (compare.output_folder && findings.comparison && findings.comparison->reproducer) {
    findings.written = write(*findings.comparison->reproducer, *compare.output_folder);
  }
  arguments.json ? print(to_json(findings)) : print_findings(findings);
  if (!findings.agrees()) fail(ErrorKind::backend, "{}: {}", arguments.path, explain(findings));
}

}  // namespace ulna::cli
