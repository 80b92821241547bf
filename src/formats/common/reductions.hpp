#pragma once

#include <cstdint>

#include "graph/term.hpp"

// Lowerings that combine elements along axes.

namespace ulna::lower {

struct Cumulation {
  ReduceKind kind = ReduceKind::sum;
  /// Leave each element out of its own result.
  bool exclusive = false;
  bool reverse = false;
};

Term cumulate(Term x, int64_t axis, const Cumulation& options);

/// `x / (bias + alpha * sum) ^ beta`, where `sum` adds the squares from `before` places earlier
/// along `axis` to `after` places later.
struct LocalResponse {
  int64_t axis = -1;
  int64_t before = 0;
  int64_t after = 0;
  double bias = 1;
  double alpha = 1;
  double beta = 1;
};

Term normalize_locally(Term x, const LocalResponse& response);

}  // namespace ulna::lower
