#include "ports.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "commands.hpp"

namespace ulna::cli {
namespace {

struct FileArgument {
  std::optional<size_t> port;
  std::string file;
};

/// Both tensors' names and files' names may have an `=` in them.
FileArgument split_argument(const Ports& ports, const std::string& argument) {
  for (size_t at = argument.size(); at-- > 0;) {
    if (argument[at] != '=') continue;
    if (const auto port = ports.find(argument.substr(0, at)))
      return {port, argument.substr(at + 1)};
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    ports.fail_unknown(argument.substr(0, equals));
  }
  return {std::nullopt, argument};
}

}  // namespace

std::string describe(const TensorSpec& spec) {
  return text("{} {}", quote(spec.name), declared_type(spec));
}

std::string Ports::describe_all() const {
  std::vector<std::string> described;
  for (const TensorSpec& spec : specs) described.push_back(describe(spec));
  return described.empty() ? "none" : join(described);
}

// A name wins over another port's alias.
std::optional<size_t> Ports::find(const std::string& name) const {
  auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end()) {
    found = std::ranges::find_if(
        specs, [&](const TensorSpec& spec) { return std::ranges::count(spec.aliases, name) > 0; });
  }
  if (found == specs.end()) return std::nullopt;
  return found - specs.begin();
}

void Ports::fail_unknown(const std::string& name) const {
  fail(ErrorKind::invalid_argument, "the model has no {0} named {1}; its {0}s are {2}", role,
       quote(name), describe_all());
}

std::vector<std::optional<std::string>> Ports::assign(
    const std::vector<std::string>& arguments) const {
  std::vector<std::optional<std::string>> files(specs.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const auto [port, file] = split_argument(*this, argument);
    if (!port) {
      unnamed.push_back(file);
    } else if (std::exchange(files[*port], file)) {
      throw UsageError(text("{} {} is given twice", role, quote(specs[*port].name)));
    }
  }
  for (const std::string& file : unnamed) {
    const auto place = std::ranges::find_if(files, std::logical_not{});
    if (place == files.end()) {
      throw UsageError(text("no {} is left for {}; the model has {}: {}", role, file,
                            counted(files.size(), role), describe_all()));
    }
    *place = file;
  }
  return files;
}

}  // namespace ulna::cli
