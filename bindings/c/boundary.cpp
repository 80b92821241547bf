#include "bindings/c/boundary.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace ulna {
namespace {

/// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 2048> last_error;

void read_session_option(const NamedOption& option, SessionArguments& settings) {
  const auto& [name, value] = option;
  Options& run = settings.run;
  if (const size_t dot = name.find('.'); dot != std::string::npos) {
    run.backend_options[name.substr(0, dot)][name.substr(dot + 1)] = value;
  } else if (name == "backends") {
    run.backends = split(value);
  } else if (name == "threads") {
    run.threads = option.number<int>();
  } else if (name == "memory_limit") {
    run.memory_limit = option.number<uint64_t>();
  } else if (name == "exact") {
    run.exact = parse_flag(name, value);
  } else if (name == "fast_math") {
    run.fast_math = parse_flag(name, value);
  } else if (name == "prepare") {
    run.prepare = parse_flag(name, value);
  } else if (name == "isa") {
    run.isa = value;
  } else if (name == "backend_path") {
    run.backend_paths.emplace_back(value);
  } else if (name == "signature") {
    settings.load.signature = value;
  } else if (name == "member") {
    settings.load.member = value;
  } else if (name == "cache_dir") {
    settings.load.cache_dir = value;
  } else if (name == "cache_limit") {
    settings.load.cache_limit = option.number<uint64_t>();
  } else {
    option.refuse();
  }
}

}  // namespace

ulna_status report(ulna_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

void NamedOption::refuse() const {
  fail(ErrorKind::invalid_argument, "there is no option {}; <ulna/ulna.h> lists them", quote(name));
}

std::vector<NamedOption> split_options(const char* const* options) {
  std::vector<NamedOption> all;
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string option = *options;
    const size_t equals = option.find('=');
    check_argument(equals != std::string::npos, "option {} must be name=value", quote(option));
    all.push_back({option.substr(0, equals), option.substr(equals + 1)});
  }
  return all;
}

SessionArguments read_session_options(const char* const* options) {
  SessionArguments settings;
  for (const NamedOption& option : split_options(options)) read_session_option(option, settings);
  return settings;
}

Tensor borrow_input(const ulna_tensor& tensor, size_t index) {
  try {
    check_argument(tensor.type >= ULNA_FLOAT32 && tensor.type <= ULNA_BOOL, "there is no type {}",
                   tensor.type);
    check_argument(tensor.rank >= 0 && tensor.rank <= ULNA_MAX_RANK, "its rank can't be {}",
                   tensor.rank);
    check_argument(tensor.data != nullptr || tensor.bytes == 0, "its data is null");
    check_argument(std::ranges::all_of(tensor.reserved, std::logical_not()),
                   "its reserved words must be 0; clear the whole struct first");
    const Shape shape(std::span(tensor.shape, tensor.rank));
    check_argument(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }),
                   "its shape is {}; give every extent", shape);
    return Tensor::borrow({static_cast<DataType>(tensor.type), shape},
                          std::span(static_cast<const std::byte*>(tensor.data), tensor.bytes));
  } catch (const Error& error) {
    rethrow_at(text("input {}", index), error);
  }
}

}  // namespace ulna

const char* ulna_last_error() {
  return ulna::last_error.data();
}
