#include "ops/support/suppression.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/function_ref.hpp"
#include "base/interruptible.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::op {
namespace {

using Operands = std::span<const Tensor>;

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;

  static Box between(const float* corners) {
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }

  float area() const { return (bottom - top) * (right - left); }
};

using BoxAt = FunctionRef<Box(int64_t)>;

struct Candidate {
  float score;
  int64_t index;
  /// How many of the chosen boxes it has been compared with.
  int64_t compared = 0;

  /// Worse: of equal scores, the later one.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

struct Chosen {
  Box box;
  float score;
  int64_t index;
};

/// Four chosen boxes, side by side, which a candidate meets at once.
struct Quartet {
  static constexpr int64_t size = 4;
  typedef float Floats __attribute__((vector_size(4 * size), aligned(4)));

  Floats top;
  Floats left;
  Floats bottom;
  Floats right;

  void set(int64_t lane, const Box& box) {
    if (lane == 0) top = left = bottom = right = Floats{};
    top[lane] = box.top;
    left[lane] = box.left;
    bottom[lane] = box.bottom;
    right[lane] = box.right;
  }

  /// Their intersections with `box`, over their unions with it.
  Floats overlaps(const Box& box) const {
    const auto least = [](Floats a, Floats b) -> Floats { return b < a ? b : a; };
    const auto greatest = [](Floats a, Floats b) -> Floats { return a < b ? b : a; };
    const Floats zero{};
    const Floats height = least(box.bottom + zero, bottom) - greatest(box.top + zero, top);
    const Floats width = least(box.right + zero, right) - greatest(box.left + zero, left);
    const Floats shared = greatest(height, zero) * greatest(width, zero);
    const Floats own_area = box.area() + zero;
    const Floats areas = (bottom - top) * (right - left);
    return ((own_area <= 0) | (areas <= 0)) ? zero : shared / (own_area + areas - shared);
  }
};

struct Threshold {
  float value;
  bool inclusive = false;

  bool is_passed_by(float x) const { return inclusive ? x >= value : x > value; }
};

struct Suppression {
  int64_t limit;
  Threshold good_score;
  /// A box is dropped if its overlap with a chosen one passes this.
  Threshold fatal_overlap;
  /// If positive, lesser overlaps lower a box's score by a Gaussian of this variance.
  float softness = 0;

  /// Lists the chosen boxes at `to`, best first, and works in the memory after those. There is a
  /// score for each place in `queue`, and they are `stride` apart.
  std::span<Chosen> choose(const Context& context, const float* scores, int64_t stride,
                           BoxAt box_at, std::span<Candidate> queue, Chosen* to) const {
    auto* quartets = reinterpret_cast<Quartet*>(to + limit);
    auto end = queue.begin();
    for (int64_t i = 0; i < std::ssize(queue); ++i) {
      if (good_score.is_passed_by(scores[i * stride])) *end++ = {scores[i * stride], i};
    }
    std::make_heap(queue.begin(), end);

    int64_t count = 0;
    while (count < limit && end != queue.begin()) {
      context.check_cancelled();
      std::pop_heap(queue.begin(), end);
      const Candidate best = *--end;
      Chosen next{box_at(best.index), best.score, best.index};
      if (!survives(next, quartets, best.compared, count)) continue;
      if (next.score == best.score) {
        quartets[count / Quartet::size].set(count % Quartet::size, next.box);
        to[count++] = next;
      } else {
        *end++ = {next.score, next.index, count};
        std::push_heap(queue.begin(), end);
      }
    }
    return {to, to + count};
  }

  /// Meets the chosen boxes from `first` up to `end`, the latest first.
  bool survives(Chosen& next, const Quartet* quartets, int64_t first, int64_t end) const {
    const Box box = next.box;
    // Lesser overlaps have no effect.
    const float harmless =
        softness > 0 ? std::min(FLT_MIN, fatal_overlap.value) : fatal_overlap.value;
    while (end > first) {
      const int64_t start = (end - 1) / Quartet::size * Quartet::size;
      const Quartet::Floats overlaps = quartets[start / Quartet::size].overlaps(box);
      const auto matters = std::bit_cast<std::array<uint64_t, 2>>(~(overlaps < harmless));
      for (int64_t i = end - 1; (matters[0] | matters[1]) != 0 && i >= std::max(start, first);
           --i) {
        const float shared = overlaps[i - start];
        if (fatal_overlap.is_passed_by(shared)) return false;
        if (softness > 0 && shared != 0) next.score *= std::exp(-0.5F / softness * shared * shared);
      }
      if (next.score >= 0 && !good_score.is_passed_by(next.score)) return false;
      end = start;
    }
    return good_score.is_passed_by(next.score);
  }
};

/// A workspace holds the candidates, then the chosen, and then those again in quartets.
uint64_t bytes_for(int64_t candidates, int64_t chosen) {
  return checked_add(checked_mul<int64_t>(candidates, sizeof(Candidate)),
                     checked_mul<int64_t>(chosen + Quartet::size, sizeof(Chosen) + sizeof(Box)));
}

int64_t limit_of(const SuppressOverlaps& op, int64_t boxes) {
  return op.limit == SuppressOverlaps::unlimited ? boxes : std::min(op.limit, boxes);
}

/// How many boxes one class, or the best scores, can give.
int64_t limit_of(const Detect& op, int64_t boxes) {
  return std::min({op.limit, op.limit_per_class > 0 ? op.limit_per_class : op.limit, boxes});
}

int64_t most_chosen(const Detect& op, const Shape& scores) {
  return limit_of(op, scores[1]) * (op.limit_per_class > 0 ? scores[2] : 1);
}

/// The queue also serves for ranking classes, or all that the classes chose.
int64_t most_candidates(const Detect& op, const Shape& scores) {
  return std::max({scores[1], scores[2], most_chosen(op, scores)});
}

Box decode_box(const float* offsets, const float* divisors, const float* anchor) {
  const auto offset = [&](int i) { return double{offsets[i]} / divisors[i]; };
  const auto centre = [&](int i) {
    return static_cast<float>(offset(i) * anchor[i + 2] + anchor[i]);
  };
  const auto half = [&](int i) {
    return static_cast<float>(0.5 * portable::exp(offset(i + 2)) * anchor[i + 2]);
  };
  const float down = half(0);
  const float across = half(1);
  return {centre(0) - down, centre(1) - across, centre(0) + down, centre(1) + across};
}

/// The last step of an SSD, with its operands.
struct Detection {
  const Context& context;
  const Detect& op;
  Operands in;
  Operands out;
  Candidate* candidates;
  Chosen* chosen;

  int64_t boxes() const { return in[3].shape()[1]; }
  int64_t classes() const { return in[3].shape()[2]; }

  std::span<Chosen> choose(const float* scores, int64_t stride, Chosen* to) const {
    const auto box_at = [&](int64_t index) {
      return decode_box(&in[0].values<float>()[index * in[0].shape()[2]],
                        in[1].values<float>().data(), &in[2].values<float>()[index * 4]);
    };
    const Suppression suppression{
        limit_of(op, boxes()), {op.least_score, true}, {op.overlap_threshold}};
    return suppression.choose(context, scores, stride, box_at, std::span(candidates, boxes()), to);
  }

  /// Moves the `wanted` best of `count` candidates to the front, in order.
  void rank(int64_t count, int64_t wanted) const {
    const auto is_better = [](const Candidate& a, const Candidate& b) { return b < a; };
    std::partial_sort(candidates, candidates + wanted, candidates + count,
                      Interruptible(context, is_better).ref());
  }

  void report(int64_t place, const Box& box, int64_t label, float score) const {
    std::ranges::copy(std::array{box.top, box.left, box.bottom, box.right},
                      &out[0].mutable_values<float>()[place * 4]);
    out[1].mutable_values<float>()[place] = static_cast<float>(label);
    out[2].mutable_values<float>()[place] = score;
  }

  int64_t by_best_score() const {
    const std::span found = choose(in[4].values<float>().data(), 1, chosen);
    const int64_t listed = std::min(op.classes_per_box, classes());
    for (int64_t i = 0; i < std::ssize(found); ++i) {
      const std::span scores = in[3].values<float>().subspan(found[i].index * classes(), classes());
      for (int64_t label = 0; label < std::ssize(scores); ++label)
        candidates[label] = {std::isnan(scores[label]) ? -HUGE_VALF : scores[label], label};
      rank(classes(), listed);
      for (int64_t k = 0; k < listed; ++k)
        report(i * op.classes_per_box + k, found[i].box, candidates[k].index, candidates[k].score);
    }
    return std::ssize(found);
  }

  int64_t by_class() const {
    int64_t total = 0;
    for (int64_t label = 0; label < classes(); ++label) {
      for (Chosen& found : choose(&in[3].values<float>()[label], classes(), chosen + total)) {
        found.index = label;
        ++total;
      }
    }
    for (int64_t i = 0; i < total; ++i) candidates[i] = {chosen[i].score, i};
    const int64_t count = std::min(total, op.limit);
    rank(total, count);
    for (int64_t i = 0; i < count; ++i) {
      const Chosen& found = chosen[candidates[i].index];
      report(i, found.box, found.index, found.score);
    }
    return count;
  }
};

}  // namespace

uint64_t workspace_bytes(const SuppressOverlaps& op, const Shape& scores) {
  return scores.elements() == 0 ? 0 : bytes_for(scores[2], limit_of(op, scores[2]));
}

uint64_t workspace_bytes(const Detect& op, const Shape& scores) {
  return bytes_for(most_candidates(op, scores), most_chosen(op, scores));
}

void suppress(const Context& context, const SuppressOverlaps& op, Operands in, Operands out,
              std::byte* workspace) {
  const bool soft = in.size() > 4;
  const int64_t classes = in[1].shape()[1];
  const int64_t boxes = in[1].shape()[2];
  const auto number = [&](size_t index) { return in[index].values<float>()[0]; };
  const Suppression suppression{
      limit_of(op, boxes), {number(3)}, {number(2), soft}, soft ? number(4) : 0};
  clear(out);
  int64_t& count = out[1].mutable_values<int64_t>()[0];
  // The other extents of empty scores may be too vast to walk.
  for (int64_t row = 0; row * boxes < count_of(in[1]); ++row) {
    const float* corners = &in[0].values<float>()[row / classes * boxes * 4];
    const float* scores = &in[1].values<float>()[row * boxes];
    const auto box_at = [&](int64_t index) { return Box::between(corners + 4 * index); };
    const std::span queue(reinterpret_cast<Candidate*>(workspace), boxes);
    auto* chosen = reinterpret_cast<Chosen*>(queue.data() + boxes);
    for (const Chosen& taken : suppression.choose(context, scores, 1, box_at, queue, chosen)) {
      std::ranges::copy(std::array{row / classes, row % classes, taken.index},
                        &out[0].mutable_values<int64_t>()[3 * count]);
      if (soft) out[2].mutable_values<float>()[count] = taken.score;
      ++count;
    }
  }
}

void suppress(const Context& context, const Detect& op, Operands in, Operands out,
              std::byte* workspace) {
  auto* candidates = reinterpret_cast<Candidate*>(workspace);
  auto* chosen = reinterpret_cast<Chosen*>(candidates + most_candidates(op, in[3].shape()));
  const Detection detection{context, op, in, out, candidates, chosen};
  clear(out);
  out[3].mutable_values<float>()[0] =
      static_cast<float>(op.limit_per_class > 0 ? detection.by_class() : detection.by_best_score());
}

}  // namespace ulna::op
