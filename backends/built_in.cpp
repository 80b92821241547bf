#include "backends/built_in.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/reference/backend.hpp"
#include "backends/tosa/backend.hpp"
#include "base/built_formats.hpp"

namespace ulna {

std::vector<BackendInfo> built_in_backends() {
  std::vector<BackendInfo> backends{cpu::backend_info(), reference::backend_info()};
  if constexpr (with_tosa.is_on) backends.push_back(tosa::backend_info());
  return backends;
}

}  // namespace ulna
