#include <bit>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"

// Codes are the digits of groups, and the groups' bits are the digits of words.

namespace ulna::onnx {
namespace {

/// Numbers of `count` digits, of which the first is the least.
class Digits {
 public:
  Digits(int64_t radix, int64_t count) : radix_(radix) {
    for (int64_t i = 0; i < count; ++i) {
      check_model(limit_ <= INT64_MAX / radix, "{} digits in base {} don't fit in 63 bits", count,
                  radix);
      powers_.push_back(limit_);
      limit_ *= radix;
    }
  }

  int64_t count() const { return std::ssize(powers_); }
  /// Those that the largest number takes.
  int64_t bits() const { return std::bit_width(static_cast<uint64_t>(limit_ - 1)); }

  // Both work along the last axis of a matrix.

  Term join(const OnnxNode& node, Term digits) const {
    const Extent numbers = ceil_div(digits.extent(1), count());
    digits = digits.pad(1, 0, numbers * count() - digits.extent(1));
    return (digits.reshape({digits.extent(0), numbers, count()}) * node.integers(powers_))
        .sum(2)
        .squeeze(2);
  }

  /// Gives the first `kept`.
  Term split(const OnnxNode& node, Term numbers, Extent kept) const {
    return (numbers.unsqueeze(2) / node.integers(powers_))
        .apply(BinaryKind::remainder, radix_)
        .reshape({numbers.extent(0), numbers.extent(1) * count()})
        .slice(1, 0, kept);
  }

 private:
  int64_t radix_;
  int64_t limit_ = 1;
  std::vector<int64_t> powers_;
};

Digits read_groups(NodeReader& reader) {
  if (reader.has("bits")) {
    const int64_t bits = reader.positive("bits");
    check_model(bits <= 8, "it can't have codes of {} bits", bits);
    return {int64_t{1} << bits, 1};
  }
  const int64_t radix = reader.positive("radix");
  check_model(radix >= 2 && radix <= 256, "its radix can't be {}", radix);
  return {radix, reader.positive("group_size")};
}

Digits binary(int64_t bits) {
  check_supported(bits < 63, "groups of {} bits", bits);
  return {2, bits};
}

Digits words_of(DataType type) {
  check_model(type == DataType::uint8 || type == DataType::uint32, "its words can't be {}", type);
  return binary(8 * static_cast<int64_t>(size_of(type)));
}

/// Calls `change` with an int64 matrix whose rows run along `axis`.
template <class Change>
Term by_rows(Term x, int64_t axis, Change change) {
  x = x.move_axis(axis, -1).cast(DataType::int64);
  Extents shape = x.shape();
  const Term y = change(x.reshape({shape.elements(0, x.rank() - 1), shape.back()}));
  shape[x.rank() - 1] = y.extent(1);
  return y.reshape(shape).move_axis(-1, axis);
}

Lower pack(NodeReader& reader) {
  const Digits groups = read_groups(reader);
  const Digits bits = binary(groups.bits());
  const DataType type = reader.type("output_type").value_or(DataType::uint8);
  return [=, axis = reader.integer("axis", -1), words = words_of(type)](const OnnxNode& node) {
    return by_rows(node.input(0), axis, [&](Term codes) {
      const Term numbers = groups.join(node, codes);
      return words.join(node, bits.split(node, numbers, numbers.extent(1) * bits.count()))
          .cast(type);
    });
  };
}

Lower unpack(NodeReader& reader) {
  const Digits groups = read_groups(reader);
  const Digits bits = binary(groups.bits());
  return [=, axis = reader.integer("axis", -1)](const OnnxNode& node) {
    const Digits words = words_of(node.input(0).type());
    const Extent count = node.known_extent(1);
    check_model(count >= 0, "it can't give {} codes", count);
    const Extent used = ceil_div(count, groups.count()) * bits.count();
    return by_rows(node.input(0), axis, [&](Term packed) {
      check_model(packed.extent(1) == ceil_div(used, words.count()), "{} codes don't take {} words",
                  count, packed.extent(1));
      const Term numbers = bits.join(node, words.split(node, packed, used));
      return groups.split(node, numbers, count).cast(DataType::uint8);
    });
  };
}

}  // namespace

std::vector<Rule> packing_rules() {
  constexpr std::string_view limit = "Groups of up to 62 bits";
  return {
      Rule{"Pack", 29, takes(1), pack}.except(limit),
      Rule{"Unpack", 29, takes(2), unpack}.except(limit),
  };
}

}  // namespace ulna::onnx
