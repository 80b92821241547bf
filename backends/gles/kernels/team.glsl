// TEAM work items share each line of a tensor. Unless that is 1, they are a whole work group, which
// never lies beyond the last line.

#define LINE (ID.x / TEAM)
#define MEMBER (ID.x % TEAM)
/// This work item's share of the places in its line.
#define FOR_EACH(i) for (int i = MEMBER; i < p.lines.length_; i += TEAM)
/// The offset of place `i` in this work item's line.
#define PLACE(i) ((LINE / p.lines.inner * p.lines.length_ + i) * p.lines.inner + LINE % p.lines.inner)

#if TEAM == 1
#define SKIP_BEYOND if (LINE >= p.lines.count) return
#else
#define SKIP_BEYOND
shared float members[TEAM];
#endif

float identity_of(int fold) {
  return fold == by_sum ? 0.0 : fold == by_product ? 1.0 : fold == by_minimum ? INFINITY : -INFINITY;
}

float fold_pair(int fold, float x, float y) {
  if (fold == by_sum) return x + y;
  if (fold == by_product) return x * y;
  return is_nan(x) ? x : is_nan(y) ? y : fold == by_minimum ? min(x, y) : max(x, y);
}

/// Folds the team's values, and gives each member the result.
float fold_team(int fold, float own) {
#if TEAM > 1
  members[MEMBER] = own;
  memoryBarrierShared();
  barrier();
  own = members[0];
  for (int i = 1; i < TEAM; ++i) own = fold_pair(fold, own, members[i]);
  barrier();
#endif
  return own;
}

/// Sets `result` to the fold of `term` over each place `i` of the line. It starts afresh for each
/// block, or a long sum would grow until it drowned its terms.
#define FOLD_LINE(result, fold, term)                                                     \
  result = identity_of(fold);                                                             \
  for (int first = 0; first < p.lines.length_; first += 256 * TEAM) {                     \
    int end = min(first + 256 * TEAM, p.lines.length_);                                   \
    float block = identity_of(fold);                                                      \
    for (int i = first + MEMBER; i < end; i += TEAM) block = fold_pair(fold, block, term); \
    result = fold_pair(fold, result, block);                                              \
  }                                                                                       \
  result = fold_team(fold, result)
