// TEAM work items share each line of a tensor. Unless that is 1, they are a whole work group.

#define LINE ((int)get_global_id(0) / TEAM)
#define MEMBER ((int)get_global_id(0) % TEAM)
/// This work item's share of the places in its line.
#define FOR_EACH(i, lines) for (int i = MEMBER; i < lines.length; i += TEAM)

/// The offset of place `i` in this work item's line.
INLINE int place_of(struct Lines lines, int i) {
  return (LINE / lines.inner * lines.length + i) * lines.inner + LINE % lines.inner;
}

INLINE float identity_of(int fold) {
  return fold == by_sum ? 0 : fold == by_product ? 1 : fold == by_minimum ? INFINITY : -INFINITY;
}

INLINE float fold_pair(int fold, float x, float y) {
  if (fold == by_sum) return x + y;
  if (fold == by_product) return x * y;
  return fold == by_minimum ? LEAST(x, y) : GREATEST(x, y);
}

/// Folds the team's values, and gives each member the result.
INLINE float fold_team(int fold, float own, local float* shared) {
#if TEAM > 1
  shared[MEMBER] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  own = shared[0];
  for (int i = 1; i < TEAM; ++i) own = fold_pair(fold, own, shared[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return own;
}

/// Sets `result` to the fold of `term` over each place `i` of the line. It starts afresh for each
/// block, or a long sum would grow until it drowned its terms.
#define FOLD_LINE(result, fold, lines, term)                            \
  result = identity_of(fold);                                           \
  for (int first = 0; first < lines.length; first += 256 * TEAM) {      \
    const int end = min(first + 256 * TEAM, lines.length);              \
    float block = identity_of(fold);                                    \
    for (int i = first + MEMBER; i < end; i += TEAM) {                  \
      block = fold_pair(fold, block, term);                             \
    }                                                                   \
    result = fold_pair(fold, result, block);                            \
  }                                                                     \
  result = fold_team(fold, result, shared)

/// A whole team never lies beyond the last line, and so never leaves before a barrier.
#if TEAM == 1
#define SKIP_BEYOND(lines) \
  if (LINE >= lines.count) return
#else
#define SKIP_BEYOND(lines)
#endif
