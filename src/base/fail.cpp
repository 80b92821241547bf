#include "base/fail.hpp"

#include <new>
#include <stdexcept>

#include "base/arithmetic.hpp"

namespace ulna {

void detail::throw_error(ErrorKind kind, fmt::string_view pattern, fmt::format_args arguments) {
  throw Error(kind, format_text(pattern, arguments));
}

void fail_overflow() {
  fail(ErrorKind::invalid_model, "a size overflows 64 bits; the model or a shape is damaged");
}

void fail_unaddressable(std::string_view subject, double bytes) {
  fail(
      ErrorKind::out_of_memory,
      "{} needs {:.0f} bytes, which is more than a 32-bit process can address; use smaller inputs, "
      "a smaller model or a 64-bit system",
      subject, bytes);
}

void rethrow_at(const std::string& place, const Error& error) {
  throw Error(error.kind(), place + ": " + error.what());
}

void rethrow_at(const std::string& place) {
  try {
    throw;
  } catch (const Error& error) {
    rethrow_at(place, error);
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, "{}: out of memory; use smaller inputs or free some", place);
  } catch (const std::length_error&) {
    fail(ErrorKind::out_of_memory, "{}: a list outgrew the address space; use smaller inputs",
         place);
  }
}

}  // namespace ulna
