#include "backends/cpu/rules.hpp"

// Operators that are rare, or whose loops depend on their data, so that kernels would gain little.

namespace ulna::cpu {
namespace {

template <class... Kinds>
Rules rules_for() {
  return {rule_for<Kinds>(
      [](const Kinds&, const NodeView& node, const Target&) { return make_plain(node); })...};
}

}  // namespace

Rules plain_rules() {
  return rules_for<op::Bitcast, op::CheckDistinct, op::CheckRange, op::Custom, op::Detect,
                   op::Determinant, op::LeadingZeros, op::LookupPair, op::PoolRegions,
                   op::QuantizedDivide, op::QuantizedL2Normalize, op::QuantizedLstm,
                   op::QuantizedProduct, op::QuantizedSvdf, op::Random, op::StatedRescale,
                   op::SuppressOverlaps, op::Unique, op::Warp>();
}

}  // namespace ulna::cpu
