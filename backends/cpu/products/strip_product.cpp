#include "backends/cpu/products/strip_product.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/kernels/normalization.hpp"
#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/schedule.hpp"
#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/map.hpp"
#include "base/text.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

/// Null if the input stays in floats.
const kernels::IntegerStrips* integer_kernels(const StripProductSpec& spec, const Target& target) {
  const StripSource& weights = spec.product.weights;
  if (!weights.scales || (spec.precision == op::InputPrecision::floats && !target.fast_math)) {
    return nullptr;
  }
  const bool nibbles = weights.storage == kernels::Storage::nibbles;
  return nibbles ? &target.kernels->nibble_strips : &target.kernels->byte_strips;
}

/// With more rows of floats than this, it pays to widen the weights once, into a panel.
int64_t most_rows_without_panels(const StripSource& weights, const Target& target) {
  if (weights.scales) return 4;
  // The portable set takes a dozen instructions to widen a vector.
  const bool is_free = target.kernels->floats.lanes > 4 && kernels::converts_beside_multiplies();
  // A shallow panel stays in the first-level cache, and so costs little to write.
  return is_free && weights.format.depth > 256 ? INT64_MAX : 24;
}

/// One packed matrix, with all that its kernels need beside their input.
class StripFactor {
 public:
  StripFactor(const Context& context, const StripProductSpec& spec,
              const StripProductSpec::Factor& factor, const Target& target)
      : set_(*target.kernels),
        integers_(integer_kernels(spec, target)),
        strips_(context, factor.weights, target),
        epilogue_(
            context,
            {.filters = factor.weights.columns, .bias = factor.bias, .epilogue = spec.epilogue},
            set_.floats),
        first_column_(factor.first_column),
        panel_width_(set_.floats.best_panel * strips_.lanes()) {
    if (spec.precision == op::InputPrecision::asymmetric_int8_rows) {
      column_sums_ = strips_.column_sums(context, target);
    }
    // A panel is read again for each tile of rows, so it should stay in the second-level cache.
    while (panel_width_ > 2 * strips_.lanes() &&
           panel_bytes() > this_processor().second_cache / 2) {
      panel_width_ /= 2;
    }
  }

  const Strips& strips() const { return strips_; }
  int64_t panel_bytes() const {
    return strips_.format().depth * panel_width_ * kernels::unit_bytes;
  }

  /// For the result's columns from `column` on. Many rows of floats need room for a `panel`.
  void multiply(const kernels::InputRows& input, int64_t column, kernels::Results results,
                float* panel) const {
    results.channel = first_column_ + column;
    if (panel != nullptr) return multiply_by_panels(input, results, panel);
    const float* sums = column_sums_.owner ? column_sums_.as<float>() + results.channel : nullptr;
    const auto kernel = integers_ ? integers_->multiply : set_.float_strips.multiply;
    kernel(strips_.format(), {input, strips_.at(results.channel), sums, results},
           epilogue_.params());
  }

 private:
  void multiply_by_panels(const kernels::InputRows& input, const kernels::Results& results,
                          float* panel) const {
    const kernels::Run run{0, strips_.format().depth};
    kernels::Gemm gemm{.input = input.data,
                       .rows = input.count,
                       .stride = input.stride,
                       .runs = &run,
                       .run_count = 1,
                       .weights = bytes_of(panel),
                       .results = results};
    kernels::Results& part = gemm.results;
    for (int64_t left = results.columns; left > 0; left -= part.columns) {
      part.columns = std::min(panel_width_, left);

      const std::byte* const weights = strips_.at(part.channel);
      const int64_t count = ceil_div(part.columns, strips_.lanes());
      gemm.upcoming = weights + count * strips_.format().strip_bytes;
      gemm.upcoming_bytes = left > part.columns ? gemm.upcoming - weights : 0;
      set_.float_strips.widen(strips_.format(), weights, count, panel);
      set_.floats.gemm(gemm, epilogue_.params());

      part.channel += part.columns;
      part.data += part.columns * kernels::unit_bytes;
      part.residual_columns -= part.columns;
      if (part.residual_columns > 0) part.residual += part.columns * kernels::unit_bytes;
    }
  }

  const kernels::Kernels& set_;
  const kernels::IntegerStrips* integers_;
  Strips strips_;
  EpilogueTables epilogue_;
  Buffer column_sums_;
  int64_t first_column_;
  int64_t panel_width_;
};

/// Works through the rows a chunk at a time. A thread normalises and quantises a chunk for itself,
/// which costs less than waiting for another to, and then takes it through a range of the columns.
class StripProduct final : public CpuWorkload {
 public:
  StripProduct(const StripProductSpec& spec, const NodeView& node, const Target& target)
      : target_(target),
        integers_(integer_kernels(spec, target)),
        product_(node.context(), spec, spec.product, target),
        depth_(spec.product.weights.format.depth),
        columns_(spec.columns),
        few_rows_(integers_ ? INT64_MAX : most_rows_without_panels(spec.product.weights, target)),
        asymmetric_(spec.precision == op::InputPrecision::asymmetric_int8_rows),
        residual_columns_(spec.epilogue.residual_channels) {
    if (spec.gate) {
      gate_.emplace(node.context(), spec, *spec.gate, target);
      activate_ = float_mapping(*target.kernels, spec.activation).kernel;
      multiply_ = float_mapping(*target.kernels, "multiply").kernel;
    }
    if (spec.normalization) keep_normalization(node.context(), *spec.normalization);

    traits_.kernel =
        text("strips {}*{}", std::string_view(integers_ ? "i8" : "f32"), product_.strips().name());
    traits_.follows_extents = true;
    traits_.strided_output = true;
    traits_.strided_inputs = {0};
    if (residual_columns_ > 0) {
      traits_.strided_inputs.push_back(1);
      if (residual_columns_ == columns_ && node.input(0) != node.input(1)) traits_.in_place = {1};
    }
    for (int i = residual_columns_ > 0 ? 2 : 1; i < node.input_count(); ++i)
      traits_.keeps.push_back(i);
    lay_out_scratch();
  }

 private:
  /// A whole chunk of rows has room for the gates of so many columns, which is whole panels.
  static constexpr int64_t gate_columns = 4 * strip_grain;

  /// Where a thread's share of the scratch memory has each thing.
  struct Offsets {
    uint64_t normalized = 0;
    uint64_t quantized = 0;
    uint64_t panel = 0;
    uint64_t gate = 0;
  };

  /// How one run is cut into tasks.
  struct Cuts {
    int threads;
    int64_t rows;
    int64_t columns;
  };

  void keep_normalization(const Context& context, const StripProductSpec::Normalization& given) {
    if (given.scale) norm_scale_ = given.scale.get(context);
    if (given.bias) norm_bias_ = given.bias.get(context);
    normalization_ = {given.op.epsilon, given.op.centered, norm_scale_.as<float>(),
                      norm_bias_.as<float>()};
  }

  void lay_out_scratch() {
    const int64_t float_bytes = depth_ * kernels::unit_bytes;
    const int64_t row_bytes =
        integers_ ? integers_->row_bytes(product_.strips().format()) : float_bytes;
    // A chunk should stay in the second-level cache, yet repay fetching and widening the weights.
    tile_rows_ = integers_
                     ? integers_->tile_rows
                     : target_.kernels->floats.tile_rows[target_.kernels->floats.best_panel - 1];
    const int64_t fitting = this_processor().second_cache / 2 / row_bytes;
    chunk_rows_ = round_up(
        integers_ ? std::clamp<int64_t>(fitting, 16, 64) : std::clamp<int64_t>(fitting, 96, 192),
        tile_rows_);

    uint64_t size = 0;
    const auto place = [&](bool needed, int64_t bytes) {
      return std::exchange(size, size + (needed ? whole_lines(bytes) : 0));
    };
    offsets_ = {place(normalization_.has_value(), checked_mul(chunk_rows_, float_bytes)),
                place(integers_ != nullptr, checked_mul(chunk_rows_, row_bytes)),
                place(few_rows_ < INT64_MAX, product_.panel_bytes()),
                place(gate_.has_value(), chunk_rows_ * gate_columns * kernels::unit_bytes)};
    threads_ = target_.threads_for(cycles_for(chunk_rows_) * 16);
    reserve_shares(size);
  }

  double cycles_for(int64_t rows) const {
    const auto strips = static_cast<double>(ceil_div(columns_, product_.strips().lanes()));
    const auto fetching = static_cast<double>(product_.strips().format().strip_bytes) / 8;
    const auto multiplying = static_cast<double>(rows * depth_) / (integers_ ? 4 : 2);
    return (gate_ ? 2 : 1) * strips * (fetching + multiplying);
  }

  Cuts cuts_for(int64_t rows) const {
    const double cycles = cycles_for(rows);
    const int threads = std::min(threads_, target_.threads_for(cycles));
    int64_t chunks = ceil_div(rows, chunk_rows_);
    // With rows enough, each thread starts on chunks of its own, and none is prepared twice.
    if (rows >= threads * chunk_rows_ / 2) chunks = round_up(chunks, threads);

    // A run can be cancelled only between tasks. Short ones even out the threads' shares, but each
    // must start its streams of weights anew.
    constexpr double longest_task = 4e8;
    constexpr double shortest_task = 1e5;
    const double each = std::clamp(std::floor(cycles / threads / shortest_task), 1.0, 8.0);
    const auto tasks = static_cast<int64_t>(
        std::max(threads > 1 ? each * threads : 1, std::ceil(cycles / longest_task)));
    return {threads, round_up(ceil_div(rows, chunks), tile_rows_),
            round_up(ceil_div(columns_, ceil_div(tasks, chunks)), strip_grain)};
  }

  void compute(const Operands& operands) const override {
    const int64_t rows = operands.inputs[0]->shape().elements() / depth_;
    const Cuts cuts = cuts_for(rows);
    const int64_t parts = ceil_div(columns_, cuts.columns);
    const bool by_panels = rows > few_rows_;

    struct alignas(buffer_alignment) Prepared {
      int64_t first;
      const std::byte* data;
      int64_t stride;
    };
    std::array<Prepared, max_threads> prepared;
    for (int worker = 0; worker < cuts.threads; ++worker) prepared[worker].first = -1;

    const auto run_task = [&](int64_t task, int worker) {
      const int64_t first = task / parts * cuts.rows;
      const int64_t count = std::min(cuts.rows, rows - first);
      const int64_t column = task % parts * cuts.columns;
      std::byte* const share = share_of(operands, worker);
      Prepared& chunk = prepared[worker];
      if (chunk.first != first) {
        const kernels::InputRows input =
            prepare(Batch::of(operands.inputs[0]), {first, count}, share);
        chunk = {first, input.data, input.stride};
      }
      const kernels::InputRows input{chunk.data, chunk.stride, count};
      const kernels::Results results =
          results_of(operands, first, {column, std::min(cuts.columns, columns_ - column)});
      auto* const panel = by_panels ? reinterpret_cast<float*>(share + offsets_.panel) : nullptr;
      if (!gate_) return product_.multiply(input, column, results, panel);
      multiply_gated(input, column, results, panel, share + offsets_.gate);
    };
    parallel_for(operands.context, cuts.threads, ceil_div(rows, cuts.rows) * parts, run_task);
  }

  kernels::InputRows prepare(Batch batch, Range rows, std::byte* share) const {
    kernels::InputRows input{batch.data + rows.first * batch.pixel_stride, batch.pixel_stride,
                             rows.count};
    if (normalization_) {
      auto* const normalized = reinterpret_cast<float*>(share + offsets_.normalized);
      for (int64_t row = 0; row < rows.count; ++row) {
        const auto* from = reinterpret_cast<const float*>(input.data + row * input.stride);
        target_.kernels->normalization.normalize_along({from, normalized + row * depth_, 1, depth_},
                                                       *normalization_);
      }
      input = {bytes_of(normalized), depth_ * kernels::unit_bytes, rows.count};
    }
    if (!integers_) return input;
    integers_->quantize(product_.strips().format(), input, asymmetric_, share + offsets_.quantized);
    return {share + offsets_.quantized, 0, rows.count};
  }

  kernels::Results results_of(const Operands& operands, int64_t row, Range columns) const {
    const auto at = [&](Batch batch) {
      return batch.data + row * batch.pixel_stride + columns.first * kernels::unit_bytes;
    };
    const Batch output = Batch::of(operands.outputs[0]);
    kernels::Results results{
        .data = at(output), .stride = output.pixel_stride, .columns = columns.count};
    if (residual_columns_ > columns.first) {
      const Batch residual = Batch::of(operands.inputs[1]);
      results.residual = at(residual);
      results.residual_stride = residual.pixel_stride;
      results.residual_columns = std::min(residual_columns_ - columns.first, columns.count);
    }
    return results;
  }

  /// Goes as many columns at a time as there is room for the `gates` of.
  void multiply_gated(const kernels::InputRows& input, int64_t column, kernels::Results results,
                      float* panel, std::byte* gates) const {
    const int64_t most = chunk_rows_ / input.count * gate_columns;
    for (const int64_t end = column + results.columns; column < end; column += results.columns) {
      results.columns = std::min(most, end - column);
      const int64_t stride = results.columns * kernels::unit_bytes;
      gate_->multiply(input, column, {.data = gates, .stride = stride, .columns = results.columns},
                      panel);
      product_.multiply(input, column, results, panel);
      activate_({.rows = 1,
                 .columns = input.count * results.columns,
                 .inputs = {{gates}},
                 .output = gates},
                {});
      multiply_({.rows = input.count,
                 .columns = results.columns,
                 .inputs = {{gates, stride}, {results.data, results.stride}},
                 .output = results.data,
                 .output_stride = results.stride},
                {});
      results.data += stride;
    }
  }

  Target target_;
  const kernels::IntegerStrips* integers_;
  StripFactor product_;
  std::optional<StripFactor> gate_;
  kernels::MapKernel activate_ = nullptr;
  kernels::MapKernel multiply_ = nullptr;
  std::optional<kernels::Normalization> normalization_;
  Buffer norm_scale_;
  Buffer norm_bias_;
  int64_t depth_;
  int64_t columns_;
  /// So many need no panel.
  int64_t few_rows_;
  bool asymmetric_;
  int64_t residual_columns_;
  int64_t tile_rows_ = 1;
  int64_t chunk_rows_ = 1;
  Offsets offsets_;
};

Constant constant_input(const NodeView& node, size_t index) {
  return index < node.input_count() ? node.input(index).lazy_constant() : Constant();
}

}  // namespace

std::optional<StripProductSpec> strip_product_of(const NodeView& node) {
  const auto* blocks = node.as<op::BlockMatMul>();
  const auto* floats = node.as<op::MatMul>();
  if ((!blocks && !floats) || node.input_info().shape.elements() == 0 ||
      node.output_info().shape.elements() == 0 || node.input_info().type != DataType::float32) {
    return std::nullopt;
  }
  const int64_t columns = node.output_info().shape.back();
  if (blocks) {
    return StripProductSpec{
        {StripSource::of_blocks(blocks->format, node, 1), constant_input(node, 4)},
        columns,
        blocks->precision,
        {.bounds = blocks->bounds}};
  }
  if (!node.input(1).is_constant() || node.input_info(1).shape.rank() != 2) return std::nullopt;
  return StripProductSpec{
      {StripSource::of_floats(node.input(1), !floats->transposed_b), constant_input(node, 2)},
      columns,
      op::InputPrecision::floats,
      {.bounds = floats->bounds}};
}

WorkloadPointer make_strip_product(const StripProductSpec& spec, const NodeView& node,
                                   const Target& target) {
  return std::make_unique<StripProduct>(spec, node, target);
}

namespace {

Support check(const op::BlockMatMul& /*op*/, const NodeView& node) {
  if (node.input_count() > 4 && !node.input(4).is_constant()) {
    return Support::no("takes only a constant bias");
  }
  return check_blocks(node, 1);
}

WorkloadPointer make(const op::BlockMatMul& /*op*/, const NodeView& node, const Target& target) {
  return make_strip_product(strip_product_of(node).value(), node, target);
}

}  // namespace

Rules strip_product_rules() {
  return {rule_for<op::BlockMatMul>(make, check)};
}

}  // namespace ulna::cpu
