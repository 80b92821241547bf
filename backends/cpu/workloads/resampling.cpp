#include "backends/cpu/kernels/resampling.hpp"

#include <cstring>
#include <vector>

#include <ulna/backend/context.hpp>

#include "backends/cpu/rules.hpp"
#include "ops/support/windows.hpp"

namespace ulna::cpu {
namespace {

std::vector<kernels::Sample> samples_of(const Context& context, const Sampling& sampling,
                                        int64_t extent) {
  std::vector<kernels::Sample> samples = context.workspace<kernels::Sample>(sampling.size);
  for (int64_t index = 0; index < sampling.size; ++index) {
    const auto [low, high, fraction] = op::sample_at(sampling, index, extent);
    samples[index] = {static_cast<int32_t>(low), static_cast<int32_t>(high),
                      static_cast<float>(fraction)};
  }
  return samples;
}

class Resize : public CpuWorkload {
 protected:
  Resize(const op::Resize& op, const NodeView& node, const Target& target)
      : kernels_(*target.kernels),
        shape_(node.input_info().shape),
        rows_(samples_of(node.context(), op.rows, shape_[1])),
        columns_(samples_of(node.context(), op.columns, shape_[2])),
        charge_(node.context().charge((rows_.size() + columns_.size()) * sizeof(kernels::Sample))),
        pixel_bytes_(shape_[3] * size_of(node.input_info().type)) {
    threads_ = target.threads_for(static_cast<double>(node.output_info().shape.elements()) / 4);
  }

  int64_t output_lines() const { return shape_[0] * std::ssize(rows_); }
  /// Lines count through the whole batch.
  kernels::Sample sample_of(int64_t line) const {
    kernels::Sample sample = rows_[line % std::ssize(rows_)];
    const auto top = static_cast<int32_t>(line / std::ssize(rows_) * shape_[1]);
    return {top + sample.low, top + sample.high, sample.fraction};
  }
  const std::byte* input_line(const Operands& operands, int64_t line) const {
    return data_of(operands.inputs[0]) + line * shape_[2] * pixel_bytes_;
  }
  std::byte* output_line(const Operands& operands, int64_t line) const {
    return data_of(operands.outputs[0]) + line * std::ssize(columns_) * pixel_bytes_;
  }

  const kernels::Kernels& kernels_;
  Shape shape_;
  std::vector<kernels::Sample> rows_;
  std::vector<kernels::Sample> columns_;
  Charge charge_;
  int64_t pixel_bytes_;
};

class NearestResize final : public Resize {
 public:
  NearestResize(const op::Resize& op, const NodeView& node, const Target& target)
      : Resize(op, node, target) {
    traits_.kernel = "resize nearest";
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(
        operands.context, threads_, output_lines(), 1, [&](int64_t first, int64_t count, int) {
          for (int64_t line = first; line < first + count; ++line) {
            std::byte* to = output_line(operands, line);
            const int64_t source = sample_of(line).low;
            if (line > first && sample_of(line - 1).low == source) {
              std::memcpy(to, output_line(operands, line - 1), columns_.size() * pixel_bytes_);
              continue;
            }
            const std::byte* from = input_line(operands, source);
            for (const kernels::Sample& column : columns_) {
              std::memcpy(to, from + column.low * pixel_bytes_, pixel_bytes_);
              to += pixel_bytes_;
            }
          }
        });
  }
};

/// Stretches each input line once, and blends pairs of stretched lines. Bytes go through floats.
class LinearResize final : public Resize {
 public:
  LinearResize(const op::Resize& op, const NodeView& node, const Target& target)
      : Resize(op, node, target),
        bytes_(is_8_bit(node.input_info().type)),
        elements_(std::ssize(columns_) * shape_[3]),
        line_bytes_(whole_lines(4 * std::max(elements_, shape_[2] * shape_[3]))) {
    traits_.kernel = "resize linear";
    reserve_shares((bytes_ ? 3 : 2) * line_bytes_);
    const kernels::ByteEncoding stored = byte_encoding({node.input_info().type});
    conversion_ = {.alpha = 1, .inputs = {{stored}}, .output = {stored}};
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(operands.context, threads_, output_lines(), 1,
                    [&](int64_t first, int64_t count, int worker) {
                      std::byte* scratch = share_of(operands, worker);
                      std::byte* spare = scratch + 2 * line_bytes_;
                      // The two lines of a sample are neighbours, so their parity tells them apart.
                      std::array<int64_t, 2> held{-1, -1};
                      const auto stretched = [&](int64_t line) {
                        auto* to = reinterpret_cast<float*>(scratch + line % 2 * line_bytes_);
                        if (std::exchange(held[line % 2], line) != line)
                          stretch(input_line(operands, line), spare, to);
                        return to;
                      };
                      for (int64_t line = first; line < first + count; ++line) {
                        const auto [low, high, fraction] = sample_of(line);
                        std::byte* to = output_line(operands, line);
                        const float* upper = stretched(low);
                        kernels_.resampling.blend(upper, stretched(high), fraction, elements_,
                                                  reinterpret_cast<float*>(bytes_ ? spare : to));
                        if (bytes_) convert(kernels_.byte_maps.quantize, spare, elements_, to);
                      }
                    });
  }

  void stretch(const std::byte* from, std::byte* spare, float* to) const {
    if (bytes_) convert(kernels_.byte_maps.dequantize, from, shape_[2] * shape_[3], spare);
    kernels_.resampling.resample(reinterpret_cast<const float*>(bytes_ ? spare : from), shape_[3],
                                 columns_.data(), std::ssize(columns_), to);
  }

  void convert(kernels::MapKernel kernel, const std::byte* from, int64_t count,
               std::byte* to) const {
    kernel({.rows = 1, .columns = count, .inputs = {{from}}, .output = to}, conversion_);
  }

  bool bytes_;
  int64_t elements_;
  size_t line_bytes_;
  kernels::MapConstants conversion_;
};

Support check(const op::Resize& op, const NodeView& node) {
  const TensorInfo& input = node.input_info();
  if (input.shape.elements(0, 3) > INT32_MAX)
    return Support::no("has no kernel for so many pixels");
  return op.kind == ResizeKind::nearest ? Support::yes() : if_floats_or_bytes(input);
}

WorkloadPointer make(const op::Resize& op, const NodeView& node, const Target& target) {
  if (op.kind == ResizeKind::nearest) return std::make_unique<NearestResize>(op, node, target);
  if (is_8_bit(node.input_info().type) && op.rounding != Rounding::nearest_even)
    return make_plain(node);
  return std::make_unique<LinearResize>(op, node, target);
}

}  // namespace

Rules resampling_rules() {
  return {rule_for<op::Resize>(make, check)};
}

}  // namespace ulna::cpu
