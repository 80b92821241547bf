#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ulna::kernels {

struct Kernels;

/// An instruction set that kernels are compiled for.
struct Isa {
  std::string_view name;
  const Kernels* kernels;
  /// If set, the system must agree to this before the kernels run.
  bool (*request)() = nullptr;
};

/// Those that this processor has, with the default first. The last is always "portable".
std::span<const Isa> available_isas();
std::vector<std::string> isa_names();

/// The one called `name` in any letter case, or the first if that is empty or the system won't
/// allow it. Throws `invalid_argument`, listing the choices, if this processor has no such set.
const Isa& find_isa(std::string_view name);

/// Roughly how many 32-bit sums this processor adds to in a cycle, with vectors of `lanes`.
int lanes_per_cycle(int lanes);

/// Whether this processor converts numbers in units of their own, beside those that multiply.
bool converts_beside_multiplies();

}  // namespace ulna::kernels
