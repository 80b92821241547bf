#include "backends/cpu/products/cell_stepper.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/normalization.hpp"
#include "base/enum_names.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

using op::Cell;

constexpr int64_t float_bytes = sizeof(float);

Mapping activation_mapping(const kernels::Kernels& set, const op::CellActivation& activation) {
  const auto [function, alpha, beta] = activation;
  return float_mapping(set, name_of(function),
                       {.alpha = alpha, .beta = beta, .min = alpha, .max = beta});
}

bool has_usual_activations(const Cell& cell) {
  using enum op::CellFunction;
  return cell.kind != Cell::Kind::rnn && !cell.lstm.normalizes &&
         cell.gate_activation.function == sigmoid && cell.recurrence.activation.function == tanh &&
         cell.lstm.output.function == tanh;
}

/// Calls `visit(rows)` for groups of up to `size` that cover `total` rows.
template <class Visit>
void for_each_group(int64_t total, int64_t size, Visit visit) {
  for (int64_t row = 0; row < total; row += size) visit(Range{row, std::min(size, total - row)});
}

}  // namespace

CellStepper::CellStepper(const Cell& cell, const NodeView& node, const Target& target, int64_t rows)
    : cell_(cell),
      set_(*target.kernels),
      is_usual_(has_usual_activations(cell)),
      units_(node.input_info().shape[2] / cell.directions() / cell.gates.count),
      outputs_(node.output_info().shape[2] / cell.directions()),
      stride_(round_up(std::max(units_, outputs_), set_.floats.lanes)),
      candidate_(activation_mapping(set_, cell.recurrence.activation)),
      gate_(activation_mapping(set_, cell.gate_activation)),
      output_(activation_mapping(set_, cell.lstm.output)),
      multiply_(float_mapping(set_, "multiply")),
      add_projection_bias_(
          float_mapping(set_, "add",
                        {.min = static_cast<float>(cell.lstm.projection_bounds.min),
                         .max = static_cast<float>(cell.lstm.projection_bounds.max)})) {
  if (!cell.lstm.diagonal) make_products(node, target);
  lay_out_band(rows);
}

void CellStepper::make_products(const NodeView& node, const Target& target) {
  const auto product = [&](int input, Range part) {
    return StateProduct(node, {input, cell_.directions(), part}, cell_.recurrence.precision,
                        target);
  };
  const bool resets_state = cell_.kind == Cell::Kind::gru && cell_.operands.bias == Cell::absent;
  const int64_t columns = (resets_state ? cell_.gates.candidate : cell_.gates.count) * units_;
  first_ = product(Cell::Operands::recurrent, {0, columns});
  if (resets_state) second_ = product(Cell::Operands::recurrent, {columns, units_});
  if (cell_.lstm.projects) second_ = product(cell_.operands.projection, {0, outputs_});
  if (resets_state && first_->weight_bytes() > this_processor().second_cache / 2)
    half_update_ = units_ / (2 * first_->width()) * first_->width();
}

void CellStepper::lay_out_band(int64_t rows) {
  constexpr int64_t group_floats = 1024;
  group_rows_ = std::clamp<int64_t>(group_floats / stride_, 1, rows);
  // Products fill out their last panel, and gates read whole vectors.
  const int64_t padding = set_.recurrent.panel_width;
  product_stride_ = round_up(std::max(cell_.gates.count * units_, outputs_), padding) + padding;

  uint64_t size = checked_mul(rows * stride_, float_bytes);
  const auto place = [&](int64_t floats) {
    size = whole_lines(size);
    return std::exchange(size, size + checked_mul(floats, float_bytes));
  };
  offsets_.cell = place(cell_.kind == Cell::Kind::lstm ? rows * stride_ : 0);
  offsets_.inner = place(second_ ? rows * stride_ : 0);
  offsets_.products = place(rows * product_stride_);
  offsets_.gates = place(3 * group_rows_ * stride_);
  offsets_.staging = place(0);
  offsets_.end = whole_lines(size + std::max(first_ ? first_->staging_bytes(rows) : 0,
                                             second_ ? second_->staging_bytes(rows) : 0));
}

double CellStepper::cycles(int64_t rows) const {
  constexpr int64_t cycles_per_vector = 12;
  const int64_t vectors = rows * (cell_.gates.count + 1) * stride_ / set_.floats.lanes;
  return product_cycles(rows) + (second_ ? second_->cycles(rows) : 0) +
         static_cast<double>(cycles_per_vector * vectors);
}

uint64_t CellStepper::packed_bytes() const {
  return (first_ ? first_->packed_bytes() : 0) + (second_ ? second_->packed_bytes() : 0);
}

void CellStepper::pack(const Operands& operands, std::byte* to) const {
  const int second = cell_.lstm.projects ? cell_.operands.projection : Cell::Operands::recurrent;
  if (!first_) return;
  if (first_->packed_bytes() > 0)
    first_->pack(data_of(operands.inputs[Cell::Operands::recurrent]), to);
  if (second_ && second_->packed_bytes() > 0)
    second_->pack(data_of(operands.inputs[second]), to + first_->packed_bytes());
}

void CellStepper::place(SequenceBand& band, std::byte* memory) const {
  const auto floats_at = [&](uint64_t offset) { return reinterpret_cast<float*>(memory + offset); };
  band.hidden = floats_at(0);
  band.cell = floats_at(offsets_.cell);
  band.inner = floats_at(offsets_.inner);
  band.products = floats_at(offsets_.products);
  band.gates = floats_at(offsets_.gates);
  band.staging = memory + offsets_.staging;
}

const float* CellStepper::part_of(const SequenceBand& band, int input, int64_t length) {
  return data_of<float>(band.operands.inputs[input]) + band.direction * length;
}

void CellStepper::step(const SequenceBand& band) const {
  if (!first_) {
    multiply_diagonal(band);
  } else if (second_ && cell_.kind == Cell::Kind::gru) {
    multiply_with_reset(band);
  } else {
    multiply_first(band, {0, first_->padded_columns()});
  }
  for_each_group(band.rows, group_rows_, [&](Range rows) {
    return is_usual_ ? finish_usual_rows(band, rows) : finish_rows(band, rows);
  });
  if (cell_.lstm.projects) project(band);
}

void CellStepper::multiply_first(const SequenceBand& band, Range columns) const {
  first_->multiply({band.operands.context,
                    band.direction,
                    {bytes_of(band.hidden), stride_ * float_bytes, band.rows},
                    band.products,
                    product_stride_,
                    band.staging,
                    band.packed,
                    band.threads,
                    band.is_odd_step},
                   columns);
}

void CellStepper::multiply_second(const SequenceBand& band, float* products) const {
  second_->multiply({band.operands.context,
                     band.direction,
                     {bytes_of(band.inner), stride_ * float_bytes, band.rows},
                     products,
                     product_stride_,
                     band.staging,
                     band.packed + first_->packed_bytes(),
                     band.threads,
                     band.is_odd_step},
                    {0, second_->padded_columns()});
}

// The update gate can wait. With half of it at each end, a step starts with the weights that the
// last one left in the cache.
void CellStepper::multiply_with_reset(const SequenceBand& band) const {
  const int64_t half = band.threads == 1 ? half_update_ : 0;
  if (half > 0) multiply_first(band, {band.is_odd_step ? half : 0, half});
  multiply_first(band, {2 * half, first_->padded_columns() - 2 * half});
  for_each_group(band.rows, group_rows_, [&](Range rows) {
    const float* const hidden = band.hidden + rows.first * stride_;
    float* const inner = band.inner + rows.first * stride_;
    if (is_usual_) return set_.recurrent.reset_gru(cell_rows(band, rows), nullptr, hidden, inner);
    multiply_rows(open(band, rows, cell_.gates.reset, band.gates), hidden, inner, rows.count);
  });
  multiply_second(band, band.products + cell_.gates.candidate * units_);
  if (half > 0) multiply_first(band, {band.is_odd_step ? 0 : half, half});
}

void CellStepper::multiply_diagonal(const SequenceBand& band) const {
  const int64_t columns = cell_.gates.count * units_;
  const float* const weights = part_of(band, Cell::Operands::recurrent, columns);
  for (int64_t first = 0; first < columns; first += units_) {
    multiply_.kernel(
        {.rows = band.rows,
         .columns = units_,
         .inputs = {{bytes_of(band.hidden), stride_ * float_bytes}, {bytes_of(weights + first)}},
         .output = bytes_of(band.products + first),
         .output_stride = product_stride_ * float_bytes},
        multiply_.constants);
  }
}

void CellStepper::project(const SequenceBand& band) const {
  multiply_second(band, band.products);
  const float* const bias = part_of(band, cell_.operands.projection_bias, outputs_);
  add_projection_bias_.kernel(
      {.rows = band.rows,
       .columns = outputs_,
       .inputs = {{bytes_of(band.products), product_stride_ * float_bytes}, {bytes_of(bias)}},
       .output = bytes_of(band.hidden),
       .output_stride = stride_ * float_bytes},
      add_projection_bias_.constants);
}

kernels::CellRows CellStepper::cell_rows(const SequenceBand& band, Range rows) const {
  return {.count = rows.count,
          .units = units_,
          .inputs = &band.inputs[rows.first],
          .ahead = band.ahead,
          .products = band.products + rows.first * product_stride_,
          .product_stride = product_stride_,
          .stride = stride_,
          .clip = cell_.recurrence.clip};
}

void CellStepper::finish_usual_rows(const SequenceBand& band, Range rows) const {
  const Cell::Operands& at = cell_.operands;
  const Cell::Gates& gates = cell_.gates;
  const int64_t offset = rows.first * stride_;
  if (cell_.kind == Cell::Kind::gru) {
    const kernels::CellRows some = cell_rows(band, rows);
    if (!second_)
      set_.recurrent.reset_gru(some, part_of(band, at.bias, units_), nullptr, band.gates);
    return set_.recurrent.finish_gru(some, second_ ? nullptr : band.gates, band.hidden + offset);
  }
  set_.recurrent.finish_lstm(
      cell_rows(band, rows),
      {.admit = gates.admit * units_,
       .keep = gates.keep * units_,
       .candidate = gates.candidate * units_,
       .output = gates.output * units_,
       .peepholes =
           cell_.lstm.has_peepholes ? part_of(band, at.peepholes, gates.count * units_) : nullptr,
       .cell = band.cell + offset,
       .min = static_cast<float>(cell_.lstm.cell_bounds.min),
       .max = static_cast<float>(cell_.lstm.cell_bounds.max),
       .hidden = (cell_.lstm.projects ? band.inner : band.hidden) + offset});
}

void CellStepper::activate(const Mapping& function, const float* from, float* to,
                           int64_t rows) const {
  function.kernel(
      {.rows = 1, .columns = rows * stride_, .inputs = {{bytes_of(from)}}, .output = bytes_of(to)},
      function.constants);
}

void CellStepper::multiply_rows(const float* a, const float* b, float* to, int64_t rows) const {
  multiply_.kernel({.rows = 1,
                    .columns = rows * stride_,
                    .inputs = {{bytes_of(a)}, {bytes_of(b)}},
                    .output = bytes_of(to)},
                   multiply_.constants);
}

const float* CellStepper::open(const SequenceBand& band, Range rows, int gate, float* values,
                               const float* reset) const {
  if (gate == Cell::absent) return nullptr;
  const Cell::Operands& at = cell_.operands;
  const bool is_candidate = gate == cell_.gates.candidate;
  const auto of_gate = [&](int input) {
    return part_of(band, input, cell_.gates.count * units_) + gate * units_;
  };
  kernels::GateSums sums{.first = gate * units_, .reset = reset, .sums = values};
  if (reset != nullptr) sums.by_unit = part_of(band, at.bias, units_);
  if (cell_.lstm.has_peepholes && !is_candidate) {
    sums.cell = band.cell + rows.first * stride_;
    sums.by_unit = of_gate(at.peepholes);
  }
  set_.recurrent.sum_gate(cell_rows(band, rows), sums);
  for (int64_t row = 0; cell_.lstm.normalizes && row < rows.count; ++row) {
    float* const line = values + row * stride_;
    set_.normalization.normalize_along(
        {line, line, 1, units_},
        {Cell::epsilon, true, of_gate(at.norm_scales), of_gate(at.norm_biases)});
  }
  activate(is_candidate ? candidate_ : gate_, values, values, rows.count);
  return values;
}

void CellStepper::blend(const SequenceBand& band, Range rows, const float* candidate,
                        float* state) const {
  const int64_t count = rows.count * stride_;
  set_.recurrent.blend({.count = count,
                        .keep = open(band, rows, cell_.gates.keep, band.gates + count),
                        .admit = open(band, rows, cell_.gates.admit, band.gates + 2 * count),
                        .candidate = candidate,
                        .state = state,
                        .min = static_cast<float>(cell_.lstm.cell_bounds.min),
                        .max = static_cast<float>(cell_.lstm.cell_bounds.max)});
}

void CellStepper::finish_rows(const SequenceBand& band, Range rows) const {
  const Cell::Gates& gates = cell_.gates;
  const int64_t offset = rows.first * stride_;
  float* const hidden = band.hidden + offset;
  if (cell_.kind == Cell::Kind::rnn) {
    open(band, rows, gates.candidate, hidden);
  } else if (cell_.kind == Cell::Kind::gru) {
    const float* const reset = second_ ? nullptr : open(band, rows, gates.reset, band.gates);
    blend(band, rows, open(band, rows, gates.candidate, band.gates, reset), hidden);
  } else {
    float* const shown = cell_.lstm.projects ? band.inner + offset : hidden;
    blend(band, rows, open(band, rows, gates.candidate, band.gates), band.cell + offset);
    const float* const output = open(band, rows, gates.output, band.gates);
    activate(output_, band.cell + offset, shown, rows.count);
    multiply_rows(output, shown, shown, rows.count);
  }
}

}  // namespace ulna::cpu
