#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/products/cell_stepper.hpp"
#include "backends/cpu/rules.hpp"
#include "base/text.hpp"

namespace ulna::cpu {
namespace {

using op::Cell;

/// An RNN, a GRU or an LSTM. Each step waits for the last, so threads take directions and bands of
/// sequences. Where there are too few of those, they share the product of each step.
class RecurrentWorkload final : public CpuWorkload {
 public:
  RecurrentWorkload(const Cell& cell, const NodeView& node, const Target& target)
      : target_(target),
        // A batch of one never moves.
        band_rows_(node.input_info().shape[1] == 1 ? 1 : SequenceBand::max_rows),
        stepper_(cell, node, target, band_rows_) {
    threads_ = band_rows_ == 1 ? std::min(target.threads, cell.directions()) : target.threads;
    traits_.kernel = text("recurrent {}", stepper_.name());
    traits_.follows_extents = true;
    for (const int input : {Cell::Operands::recurrent, cell.operands.projection}) {
      if (input != Cell::absent && !cell.lstm.diagonal && node.input(input).is_constant())
        traits_.keeps.push_back(input);
    }
    reserve_scratch(checked_mul(stepper_.band_bytes(), threads_));
    packed_offset_ = reserve_scratch(stepper_.packed_bytes());
  }

 private:
  /// The extents of one run.
  struct Sequences {
    int64_t steps;
    int64_t count;
    /// Null if they are all whole.
    const int32_t* lengths;

    int64_t length(int64_t index) const { return lengths ? lengths[index] : steps; }
  };

  void compute(const Operands& operands) const override {
    const Cell& cell = stepper_.cell();
    const Shape& shape = operands.inputs[0]->shape();
    const Sequences all{
        shape[0], shape[1],
        cell.recurrence.has_lengths ? data_of<int32_t>(operands.inputs.back()) : nullptr};
    if (all.lengths) op::check_lengths(std::span(all.lengths, all.count), all.steps);
    stepper_.pack(operands, data_of(operands.scratch) + packed_offset_);

    // Fewer rows than this would leave each thread waiting for the weights.
    constexpr int64_t tile_rows = 4;
    const int directions = cell.directions();
    const double cycles = stepper_.cycles(all.count) * static_cast<double>(all.steps * directions);
    const auto apart =
        static_cast<int>(std::min<int64_t>(std::min(threads_, target_.threads_for(cycles)),
                                           directions * ceil_div(all.count, tile_rows)));
    const int together =
        target_.threads_for(stepper_.product_cycles(std::min(all.count, band_rows_)));
    const int threads = together > apart ? 1 : apart;
    const int64_t bands = round_up(ceil_div(all.count, band_rows_), ceil_div(threads, directions));
    const int64_t rows = std::min(round_up(ceil_div(all.count, bands), tile_rows), band_rows_);

    const auto run_task = [&](int64_t task, int worker) {
      const int64_t first = task / directions * rows;
      SequenceBand band{.operands = operands,
                        .direction = static_cast<int>(task % directions),
                        .threads = threads == 1 ? together : 1,
                        .packed = data_of(operands.scratch) + packed_offset_};
      stepper_.place(band, data_of(operands.scratch) + worker * stepper_.band_bytes());
      run_band(band, all, {first, std::min(rows, all.count - first)});
    };
    const int64_t tasks = directions * ceil_div(all.count, rows);
    if (threads > 1) return parallel_for(operands.context, threads, tasks, run_task);
    for (int64_t task = 0; task < tasks; ++task) run_task(task, 0);
    operands.context.check_cancelled();
  }

  void run_band(SequenceBand& band, const Sequences& all, Range sequences) const {
    // With the longest first, those that haven't ended are always the first rows.
    std::array<int64_t, SequenceBand::max_rows> storage;
    const std::span order = std::span(storage).first(sequences.count);
    std::iota(order.begin(), order.end(), sequences.first);
    for (auto next = order.begin(); all.lengths && next != order.end(); ++next) {
      const auto is_shorter = [&](int64_t other) {
        return all.lengths[other] < all.lengths[*next];
      };
      std::rotate(std::find_if(order.begin(), next, is_shorter), next, next + 1);
    }
    for_each_state(band, order, [&](int index, int64_t place, float* state, size_t bytes) {
      const int input = Cell::Operands::hidden + index;
      std::memcpy(state, data_of(band.operands.inputs[input]) + place * bytes, bytes);
    });
    run_steps(band, all, order);
    for_each_state(band, order, [&](int index, int64_t place, float* state, size_t bytes) {
      if (all.length(place / stepper_.cell().directions()) == 0) std::memset(state, 0, bytes);
      std::memcpy(data_of(band.operands.outputs[1 + index]) + place * bytes, state, bytes);
    });
  }

  /// Visits each row's hidden state, whose index is 0, and any cell state, with its place among
  /// the directions of all the sequences.
  void for_each_state(const SequenceBand& band, std::span<const int64_t> order,
                      FunctionRef<void(int, int64_t, float*, size_t)> visit) const {
    const Cell& cell = stepper_.cell();
    for (size_t row = 0; row < order.size(); ++row) {
      const int64_t place = order[row] * cell.directions() + band.direction;
      visit(0, place, band.hidden + row * stepper_.stride(), stepper_.outputs() * sizeof(float));
      if (cell.kind != Cell::Kind::lstm) continue;
      visit(1, place, band.cell + row * stepper_.stride(), stepper_.units() * sizeof(float));
    }
  }

  void run_steps(SequenceBand& band, const Sequences& all, std::span<const int64_t> order) const {
    const Cell& cell = stepper_.cell();
    const bool backwards = cell.goes_backwards(band.direction);
    const int64_t places = all.count * cell.directions();
    const int64_t gate_floats = cell.gates.count * stepper_.units();
    const int64_t outputs = stepper_.outputs();
    const float* const inputs = data_of<float>(band.operands.inputs[0]);
    auto* const results = data_of<float>(band.operands.outputs[0]);
    band.rows = std::ssize(order);
    for (int64_t done = 0; done < all.steps && !band.operands.context.is_cancelled(); ++done) {
      while (band.rows > 0 && all.length(order[band.rows - 1]) == done) --band.rows;
      const auto place_of = [&](int64_t row) {
        const int64_t time =
            backwards && row < band.rows ? all.length(order[row]) - 1 - done : done;
        return time * places + order[row] * cell.directions() + band.direction;
      };
      if (band.rows > 0) {
        for (int64_t row = 0; row < band.rows; ++row)
          band.inputs[row] = inputs + place_of(row) * gate_floats;
        const bool goes_on = all.length(order[band.rows - 1]) > done + 1;
        band.ahead = goes_on ? (backwards ? -places : places) * gate_floats : 0;
        band.is_odd_step = done % 2 == 1;
        stepper_.step(band);
      }
      for (int64_t row = 0; row < std::ssize(order); ++row) {
        float* const result = results + place_of(row) * outputs;
        if (row < band.rows) {
          std::copy_n(band.hidden + row * stepper_.stride(), outputs, result);
        } else {
          std::fill_n(result, outputs, 0);
        }
      }
    }
  }

  Target target_;
  int64_t band_rows_;
  CellStepper stepper_;
  size_t packed_offset_ = 0;
};

Support check_cell(const Cell& cell, const NodeView& node) {
  for (const int input : {Cell::Operands::recurrent, cell.operands.projection}) {
    if (cell.recurrence.quantized && input != Cell::absent && !node.input(input).is_constant())
      return Support::no("takes quantised weights only as constants");
  }
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

template <class Kind>
Rule cell_rule() {
  return rule_for<Kind>(
      [](const Kind& op, const NodeView& node, const Target& target) -> WorkloadPointer {
        return std::make_unique<RecurrentWorkload>(Cell(op), node, target);
      },
      [](const Kind& op, const NodeView& node) { return check_cell(Cell(op), node); });
}

}  // namespace

Rules recurrent_rules() {
  return {cell_rule<op::Rnn>(), cell_rule<op::Gru>(), cell_rule<op::Lstm>()};
}

}  // namespace ulna::cpu
