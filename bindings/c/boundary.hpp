#pragma once

// What every function of the C interface does with its arguments and its exceptions.

#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ulna/model.hpp>
#include <ulna/options.hpp>
#include <ulna/ulna.h>

#include "base/fail.hpp"
#include "base/parse.hpp"

namespace ulna {

/// Sets the text of `ulna_last_error`.
ulna_status report(ulna_status status, std::string_view message) noexcept;

template <class Work>
ulna_status guarded(const Work& work) noexcept {
  try {
    work();
    return ULNA_OK;
  } catch (const Error& error) {
    return report(static_cast<ulna_status>(static_cast<int>(error.kind()) + 1), error.what());
  } catch (const std::bad_alloc&) {
    return report(ULNA_OUT_OF_MEMORY, "out of memory; use smaller inputs or free some");
  } catch (const std::exception& error) {
    return report(ULNA_INTERNAL, error.what());
  } catch (...) {
    return report(ULNA_INTERNAL, "an exception of an unknown type");
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  check_argument(pointer != nullptr, "`{}` is null", name);
  return *pointer;
}

/// One "name=value" of a list of options.
struct NamedOption {
  template <class Number>
  Number number() const {
    const std::optional parsed = parse_number<Number>(value);
    check_argument(parsed.has_value(), "{} must be a {}number, not {}", name,
                   std::string_view(std::is_integral_v<Number> ? "whole " : ""), quote(value));
    return parsed.value_or(0);
  }
  [[noreturn]] void refuse() const;

  std::string name;
  std::string value;
};

/// The list may be null, and ends in null.
std::vector<NamedOption> split_options(const char* const* options);

struct SessionArguments {
  LoadOptions load;
  Options run;
};

SessionArguments read_session_options(const char* const* options);

Tensor borrow_input(const ulna_tensor& tensor, size_t index);

}  // namespace ulna
