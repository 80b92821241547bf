#include <ulna/backend/ops/opaque.hpp>

#include "ops/definition.hpp"

namespace ulna::op {

Results infer(const Custom& op, const Inputs& /*in*/) {
  return {op.outputs.begin(), op.outputs.end()};
}

void evaluate(const Context& context, const Custom& op, Tensors in, Tensors out) {
  (*op.run)(context, in, out);
}

std::string title(const Custom& op) {
  return op.title;
}

const void* implementation(const Custom& op) {
  return op.run.get();
}

Results infer(const Precompiled& op, const Inputs& /*in*/) {
  return {op.outputs.begin(), op.outputs.end()};
}

void evaluate(const Context& /*context*/, const Precompiled& op, Tensors /*in*/, Tensors /*out*/) {
  fail(ErrorKind::unsupported, "only the back end that compiled {} can run it", quote(op.title));
}

std::string title(const Precompiled& op) {
  return op.title;
}

const void* implementation(const Precompiled& op) {
  return op.blob.get();
}

Family opaque_family() {
  return family_of<Custom, Precompiled>();
}

}  // namespace ulna::op
