#include "backends/built_in.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/reference/backend.hpp"
#include "backends/tosa/backend.hpp"

namespace ulna {

std::vector<BackendInfo> built_in_backends() {
  return {cpu::backend_info(), reference::backend_info(), tosa::backend_info()};
}

}  // namespace ulna
