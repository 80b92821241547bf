#include "formats/onnx/node.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"

namespace ulna::onnx {
namespace {

/// Whether a float holds the multiplier between two scales, with room for any integer times it.
bool can_rescale(const Quantization& from, const Quantization& to) {
  return double{from.scale()} / to.scale() <= 0x1p64;
}

}  // namespace

OnnxNode OnnxNode::inner(std::vector<Term> inputs, std::optional<Encoding> target) const {
  OnnxNode node = with_inputs(std::move(inputs));
  node.inner_ = Readers{std::move(target)};
  return node;
}

OnnxNode OnnxNode::with_inputs(std::vector<Term> inputs) const {
  OnnxNode node = *this;
  node.inputs_ = std::move(inputs);
  return node;
}

int OnnxNode::input_count() const {
  return inputs_ ? static_cast<int>(inputs_->size()) : lowering_.input_count();
}

bool OnnxNode::has_input(int index) const {
  return inputs_ ? index < input_count() && (*inputs_)[index] : lowering_.has_input(index);
}

Term OnnxNode::weights(int index) const {
  if (!inputs_) return term(lowering_.input(index));
  check_model(has_input(index), "a required input is missing");
  return (*inputs_)[index];
}

Term OnnxNode::input(int index) const {
  return real(weights(index));
}

Term OnnxNode::stored(int index) const {
  const Term x = weights(index);
  return x.quantization().per_channel() ? real(x) : x;
}

Term OnnxNode::stored_as_target(int index) const {
  const Term x = weights(index);
  return x.encoding() == target() ? x : real(x);
}

std::vector<Term> OnnxNode::stored_alike(int first, int last) const {
  std::vector<Term> terms;
  for (int index = first; index < last; ++index) terms.push_back(stored(index));
  const Encoding encoding = terms.front().encoding();
  if (std::ranges::all_of(terms, [&](Term x) { return x.encoding() == encoding; })) return terms;
  const std::optional<Encoding> result = target();
  for (Term& x : terms) x = result ? requantize(x, *result) : real(x);
  return terms;
}

std::optional<Encoding> OnnxNode::target_for(Term x) const {
  const bool narrow = is_8_bit(x.type()) || x.type() == DataType::int16;
  if (!narrow || !x.quantization() || x.quantization().per_channel()) return std::nullopt;
  const std::optional<Encoding> result = target();
  if (!result || result->type != x.type()) return std::nullopt;
  return can_rescale(x.quantization(), result->quantization) ? result : std::nullopt;
}

std::optional<Encoding> OnnxNode::target() const {
  if (inner_) return inner_->target;
  return readers_.empty() ? std::nullopt : readers_.front().target;
}

Term OnnxNode::known(int index) const {
  return inputs_ ? input(index) : real(term(lowering_.known_input(index)));
}

Term OnnxNode::extents(int index) const {
  return inputs_ ? input(index) : real(term(lowering_.extents_input(index)));
}

ExtentList OnnxNode::known_extents(int index) const {
  return extents(index).read_extents();
}

Extent OnnxNode::known_extent(int index) const {
  const ExtentList values = known_extents(index);
  check_model(values.size() == 1, "input {} must hold one number, but has {}", index,
              values.size());
  return values.front();
}

Extents OnnxNode::known_shape(int index) const {
  const Extents shape(known_extents(index));
  for (const Extent extent : shape) {
    check_model(extent >= 0, "input {} has the negative extent {}", index, extent);
  }
  return shape;
}

void OnnxNode::set_output(int index, Term value) const {
  if (!has_output(index)) return;
  lowering_.set_output(index, readers_[index].need_floats ? real(value) : value);
}

void OnnxNode::set_trimmed_output(int index, Term padded, int axis, Term count) const {
  if (has_output(index)) lowering_.set_trimmed_output(index, padded, axis, count);
}

Term OnnxNode::integers(std::span<const int64_t> values) const {
  return term(builder().integers({DataType::int64, {std::ssize(values)}}, values));
}

Term OnnxNode::integer(Extent value) const {
  return term(builder().list({&value, 1})).reshape({});
}

Term OnnxNode::iota(Extent count, DataType type) const {
  return lower::iota(builder(), type, count);
}

Term real(Term x) {
  return x.quantization() ? x.apply(op::Dequantize{}) : x;
}

Term requantize(Term x, const Encoding& encoding) {
  if (x.encoding() == encoding) return x;
  const bool per_tensor =
      x.quantization() && !x.quantization().per_channel() && !encoding.quantization.per_channel();
  if (per_tensor && can_rescale(x.quantization(), encoding.quantization)) {
    return x.apply(op::Rescale{}, {}, encoding);
  }
  return real(x).cast(DataType::float32).apply(op::Quantize{}, {}, encoding);
}

}  // namespace ulna::onnx
