#include "backends/cpu/products/attender.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "backends/cpu/kernels/resampling.hpp"

namespace ulna::cpu {
namespace {

using kernels::AttentionHead;
using kernels::AttentionRow;
using kernels::most_dot_rows;

/// The rows of the widest tiles.
constexpr int most_task_rows = kernels::most_attention_tiles * 48;
/// A few heads can't keep threads evenly busy, so their keys are cut into up to this many segments.
constexpr int64_t most_segments = 8;
/// How many segments there is room for at once.
constexpr int64_t segment_slots = 64;

/// A few rows, with their results over one segment of the keys.
struct alignas(buffer_alignment) Segment {
  std::array<AttentionRow, most_dot_rows> rows;

  /// The results follow in memory.
  float* results() { return reinterpret_cast<float*>(this + 1); }
};

/// Each has enough keys to be read at full speed. The count is a power of two, and the segments of
/// all the teams are even in number, as threads mostly are.
int64_t segments_for(int64_t teams, int64_t keys, int64_t depth) {
  constexpr int64_t least_elements = 1 << 12;
  constexpr int64_t best_elements = 1 << 15;
  const int64_t elements = keys * depth;
  if (teams * most_segments > segment_slots || elements < 2 * least_elements) return 1;
  const auto wanted = std::bit_floor(static_cast<uint64_t>(elements / best_elements));
  return std::clamp<int64_t>(static_cast<int64_t>(wanted), 1 + teams % 2, most_segments);
}

}  // namespace

class Attender::Run {
 public:
  Run(const Attender& attender, const Context& context, const AttentionWork& work,
      std::byte* scratch)
      : attender_(attender),
        kernels_(*attender.target_.kernels),
        context_(context),
        work_(work),
        scratch_(scratch) {
    // Reading the keys and values costs about as much as multiplying them by four queries.
    const double products = static_cast<double>(work.groups) * static_cast<double>(work.rows + 4) *
                            static_cast<double>(work.end_key - work.first_key + 8) *
                            static_cast<double>(attender.depth_ + attender.value_depth_);
    threads_ = attender.target_.threads_for(products / kernels_.floats.lanes);
  }

  void by_tiles() const {
    const int tile = kernels_.attention.tile_rows;
    const int64_t tiles = ceil_div<int64_t>(work_.rows, tile);
    // Several tasks for each thread, since a causal mask makes them uneven.
    const int64_t wanted = threads_ == 1 ? 1 : ceil_div<int64_t>(4 * threads_, work_.groups);
    const int64_t pieces =
        std::clamp(wanted, ceil_div<int64_t>(tiles, kernels::most_attention_tiles), tiles);
    parallel_for(context_, threads_, work_.groups * pieces, [&](int64_t task, int worker) {
      // The last rows see the most keys, so they go first.
      const int64_t piece = pieces - 1 - task % pieces;
      const int64_t first = tiles * piece / pieces * tile;
      const int64_t end = std::min(work_.rows, tiles * (piece + 1) / pieces * tile);
      const auto count = static_cast<int>(end - first);
      const AttentionHead head = work_.head(task / pieces);
      std::array<AttentionRow, most_task_rows> rows;
      work_.describe(task / pieces, first, count, rows.data(), room_of(worker));
      kernels_.attention.by_tiles(head, rows.data(), count, share_of(worker));
      for (int done = 0; done < count; done += tile)
        settle_tile(head, std::span(rows).subspan(done, std::min(tile, count - done)), worker);
    });
  }

  /// The rows of each group form one or more teams, each of which the kernel takes at once.
  void by_dots() const {
    const int64_t teams = work_.groups * teams_per_group();
    const int64_t segments = segments_for(teams, work_.end_key - work_.first_key, attender_.depth_);
    parallel_for(context_, threads_, teams * segments, [&](int64_t task, int worker) {
      Team team = team_at(task / segments, worker);
      if (segments > 1) return attend_to_segment(team, task, segments, worker);
      kernels_.attention.by_dots(team.head, team.rows.data(), team.count, share_of(worker));
      for (int r = 0; r < team.count; ++r) settle(team.head, team.rows[r], worker);
    });
    if (segments == 1) return;
    for (int64_t index = 0; index < teams; ++index) {
      Team team = team_at(index, 0);
      for (int r = 0; r < team.count; ++r) {
        merge(team.rows[r], r, index * segments, segments);
        settle(team.head, team.rows[r], 0);
      }
    }
  }

 private:
  struct Team {
    AttentionHead head;
    int count;
    std::array<AttentionRow, most_dot_rows> rows;
  };

  float* share_of(int worker) const {
    return reinterpret_cast<float*>(scratch_ + worker * attender_.share_bytes_);
  }
  float* room_of(int worker) const { return share_of(worker) + attender_.kernel_bytes_ / 4; }
  Segment& segment_at(int64_t slot) const {
    std::byte* first = bytes_of(share_of(attender_.target_.threads));
    return *reinterpret_cast<Segment*>(first + slot * attender_.segment_bytes_);
  }

  int64_t teams_per_group() const { return ceil_div<int64_t>(work_.rows, most_dot_rows); }

  Team team_at(int64_t index, int worker) const {
    const int64_t teams = teams_per_group();
    const int64_t first = work_.rows * (index % teams) / teams;
    const int64_t end = work_.rows * (index % teams + 1) / teams;
    Team team{work_.head(index / teams), static_cast<int>(end - first), {}};
    work_.describe(index / teams, first, team.count, team.rows.data(), room_of(worker));
    return team;
  }

  void attend_to_segment(const Team& team, int64_t slot, int64_t segments, int worker) const {
    const auto cut = [&](int64_t index) {
      return work_.first_key + (work_.end_key - work_.first_key) * index / segments;
    };
    Segment& segment = segment_at(slot);
    for (int r = 0; r < team.count; ++r) {
      AttentionRow& row = segment.rows[r] = team.rows[r];
      row.first = std::max(row.first, cut(slot % segments));
      row.end = std::min(row.end, cut(slot % segments + 1));
      row.result = segment.results() + r * attender_.value_depth_;
    }
    kernels_.attention.by_dots(team.head, segment.rows.data(), team.count, share_of(worker));
  }

  /// Averages row `index` of some segments, by their shares of the softmax.
  void merge(AttentionRow& row, int index, int64_t first_slot, int64_t segments) const {
    const auto part = [&](int64_t i) -> auto& { return segment_at(first_slot + i).rows[index]; };
    row.largest = part(0).largest;
    for (int64_t i = 1; i < segments; ++i) row.largest = std::max(row.largest, part(i).largest);
    row.total = 0;
    for (int64_t i = 0; i < segments; ++i) {
      const float share = part(i).total * std::exp(part(i).largest - row.largest);
      row.total += share;
      kernels_.resampling.blend(i == 0 ? part(0).result : row.result, part(i).result,
                                i == 0 || share == 0 ? 0 : share / row.total,
                                attender_.value_depth_, row.result);
    }
  }

  /// The quick kernels leave hidden keys out. That is wrong if the row has nothing better, and they
  /// can't tell whether a hidden value spoilt a result.
  static bool is_settled(const AttentionHead& head, const AttentionRow& row) {
    constexpr float decisive_lead = 128;
    return row.total > 0 && row.largest > head.masked_below + decisive_lead;
  }

  /// Padding gives many rows whose keys are all hidden. Their masks are their scores, so they can
  /// go through the kernel again, with queries that count for nothing.
  void settle_tile(const AttentionHead& head, std::span<AttentionRow> rows, int worker) const {
    int blind = 0;
    for (const AttentionRow& row : rows) {
      if (is_settled(head, row)) continue;
      if (row.total == 0 && all_masks(row, [&](float x) { return x < head.masked_below; }) &&
          !sees_nothing(row)) {
        rows[blind++] = row;
      } else {
        settle(head, row, worker);
      }
    }
    if (blind == 0) return;
    AttentionHead by_masks = head;
    by_masks.scale = 0;
    by_masks.masked_below = -INFINITY;
    kernels_.attention.by_tiles(by_masks, rows.data(), blind, share_of(worker));
    for (const AttentionRow& row : rows.first(blind)) {
      if (!is_settled(by_masks, row)) settle(head, row, worker);
    }
  }

  void settle(const AttentionHead& head, const AttentionRow& row, int worker) const {
    if (is_settled(head, row) || context_.is_cancelled()) return;
    const bool zeroes = work_.zero_undefined_rows || (work_.zero_masked_rows && sees_nothing(row));
    kernels_.attention.strictly(head, row, zeroes, share_of(worker));
  }

  template <class Test>
  static bool all_masks(const AttentionRow& row, Test test) {
    if (row.first >= row.end) return true;
    return row.mask != nullptr && std::all_of(row.mask + row.first, row.mask + row.end, test);
  }

  static bool sees_nothing(const AttentionRow& row) {
    return all_masks(row, [](float entry) { return entry == -INFINITY; });
  }

  const Attender& attender_;
  const kernels::Kernels& kernels_;
  const Context& context_;
  const AttentionWork& work_;
  std::byte* scratch_;
  int threads_;
};

Attender::Attender(const Target& target, int64_t depth, int64_t value_depth)
    : target_(target), depth_(depth), value_depth_(value_depth) {
  const int64_t rows = kernels::most_attention_tiles * target.kernels->attention.tile_rows;
  const auto bytes_for = [](int64_t count, int64_t width) {
    return whole_lines(checked_mul(4 * count, width));
  };
  kernel_bytes_ =
      bytes_for(kernels::attention_block + rows, depth + value_depth + kernels::attention_padding);
  share_bytes_ = checked_add(kernel_bytes_, bytes_for(rows, depth));
  segment_bytes_ = sizeof(Segment) + bytes_for(most_dot_rows, value_depth);
}

uint64_t Attender::scratch_bytes() const {
  return checked_add(checked_mul(share_bytes_, target_.threads),
                     checked_mul(segment_bytes_, segment_slots));
}

void Attender::run(const Context& context, const AttentionWork& work, std::byte* scratch) const {
  const Run run(*this, context, work, scratch);
  const int lanes = target_.kernels->floats.lanes;
  // Tiles leave lanes idle for few rows, but dots need long heads, and many, to repay summing
  // lanes.
  const bool is_long =
      work.end_key - work.first_key >= kernels::attention_block && depth_ >= 4 * lanes;
  if (work.rows <= (is_long ? std::max(most_dot_rows, lanes) : 2)) {
    run.by_dots();
  } else {
    run.by_tiles();
  }
}

}  // namespace ulna::cpu
