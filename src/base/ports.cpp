#include "base/ports.hpp"

#include <ulna/backend/elements.hpp>

#include "base/fail.hpp"

namespace ulna {

std::string declared_type(const TensorSpec& spec) {
  std::string type = spec.has_rank ? to_string(spec.info) : text("{}[...]", spec.info.type);
  if (spec.container == Container::map || spec.container == Container::maps)
    type = text("map from {} to {}", spec.key_type, spec.info.type);
  if (spec.container == Container::sequence || spec.container == Container::maps)
    type = "sequence of " + type;
  return spec.is_optional ? "optional " + type : type;
}

bool is_plain(const TensorSpec& spec) {
  return spec.container == Container::tensor && !spec.is_optional && is_core_type(spec.info.type);
}

void require_plain_ports(std::span<const TensorSpec> inputs, std::span<const TensorSpec> outputs,
                         std::string_view user, std::string_view remedy) {
  for (const std::span<const TensorSpec> specs : {inputs, outputs}) {
    for (const TensorSpec& spec : specs) {
      if (is_plain(spec)) continue;
      fail(ErrorKind::unsupported, "{} has the type {}, which {} can't hold; {}", quote(spec.name),
           declared_type(spec), user, remedy);
    }
  }
}

}  // namespace ulna
