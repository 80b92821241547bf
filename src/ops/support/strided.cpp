#include "ops/support/strided.hpp"

#include <cstdlib>
#include <cstring>

namespace ulna::op {
namespace {

/// A transposition reads this many rows at a time, so that their cache lines are used up.
constexpr int64_t band = 32;

template <int64_t size>
void copy_spaced(int64_t length, const std::byte* from, Run source, std::byte* to, Run target) {
  for (int64_t i = 0; i < length; ++i) {
    std::memcpy(to + (target.first + i * target.step) * size,
                from + (source.first + i * source.step) * size, size);
  }
}

void copy_runs(const Shape& shape, const Tensor& from, const ViewAddressing& source,
               const Tensor& to, const ViewAddressing& target) {
  const auto size = static_cast<int64_t>(size_of(from.type()));
  const std::byte* input = from.bytes().data() + source.offset * size;
  std::byte* output = to.mutable_bytes().data() + target.offset * size;
  for_each_run(shape, source.strides, target.strides, [&](int64_t length, Run a, Run b) {
    if (a.step == 1 && b.step == 1) {
      std::memcpy(output + b.first * size, input + a.first * size, length * size);
      return;
    }
    switch (size) {
      case 1: return copy_spaced<1>(length, input, a, output, b);
      case 2: return copy_spaced<2>(length, input, a, output, b);
      case 4: return copy_spaced<4>(length, input, a, output, b);
      default: return copy_spaced<8>(length, input, a, output, b);
    }
  });
}

}  // namespace

void for_each_run(const Shape& shape, const Shape& a_strides, const Shape& b_strides,
                  FunctionRef<void(int64_t length, Run a, Run b)> visit) {
  if (shape.elements() == 0) return;
  Shape outer = shape;
  int64_t length = 1;
  int64_t a_step = 1;
  int64_t b_step = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1 && length == 1) {
      a_step = a_strides[axis];
      b_step = b_strides[axis];
    }
    const bool continues = a_strides[axis] == a_step * length && b_strides[axis] == b_step * length;
    if (shape[axis] > 1 && !continues) break;
    length *= shape[axis];
    outer.erase(axis);
  }

  Cursor a(outer, a_strides);
  Cursor b(outer, b_strides);
  for (int64_t runs = outer.elements(); runs > 0; --runs) {
    visit(length, {a.next(), a_step}, {b.next(), b_step});
  }
}

void copy_block(const Shape& shape, const Tensor& from, const ViewAddressing& source,
                const Tensor& to, const ViewAddressing& target) {
  if (shape.elements() == 0) return;
  const int last = shape.rank() - 1;
  if (last < 1 || std::abs(source.strides[last]) < band) {
    copy_runs(shape, from, source, to, target);
    return;
  }
  Shape part = shape;
  for (int64_t first = 0; first < shape[last]; first += band) {
    part[last] = std::min(band, shape[last] - first);
    copy_runs(part, from, {source.offset + first * source.strides[last], source.strides}, to,
              {target.offset + first * target.strides[last], target.strides});
  }
}

}  // namespace ulna::op
