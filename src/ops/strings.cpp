#include <cmath>
#include <string>

#include <ulna/backend/ops/strings.hpp>

#include "base/parse.hpp"
#include "memory/string_table.hpp"
#include "ops/definition.hpp"
#include "os/letter_case.hpp"

namespace ulna::op {
namespace {

constexpr std::string_view white_space = " \t\n\v\f\r";

StringTable& strings_of(const Context& context) {
  check_model(context.strings() != nullptr, "it works on strings, and the model has none");
  return *context.strings();
}

void check_strings(const ValueInfo& info) {
  check_type(info, info.type == carrier_of(DataType::string));
}

std::string spelled(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
  return text("{:.8g}", number);
}

std::string spelled(std::integral auto number) {
  return text("{}", number);
}

template <class Wide>
Wide parsed(std::string_view words) {
  std::string_view digits = trim(words, white_space);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (const std::optional number = parse_number<Wide>(digits)) return *number;
  const std::optional real = parse_number<double>(digits);
  check_argument(real && std::abs(*real) < 0x1p63, "the string {} is no number that it can hold",
                 quote(words));
  return static_cast<Wide>(static_cast<int64_t>(real.value_or(0)));
}

/// Calls `visit(index, part)`, and gives the count.
int64_t split_one(const SplitText& op, std::string_view rest,
                  FunctionRef<void(int64_t, std::string_view)> visit) {
  const bool by_space = op.delimiter.empty();
  for (int64_t count = 0;;) {
    if (by_space) rest = trim(rest, white_space);
    if (rest.empty() && (by_space || count == 0)) return count;
    const size_t end = count == op.most_splits ? std::string_view::npos
                       : by_space              ? rest.find_first_of(white_space)
                                               : rest.find(op.delimiter);
    visit(count++, rest.substr(0, end));
    if (end == std::string_view::npos) return count;
    rest.remove_prefix(end + op.delimiter.size());
  }
}

}  // namespace

Results infer(const Text& op, const Inputs& in) {
  in.expect(op.kind == TextKind::join ? 2 : 1);
  check_not_quantized(in[0]);
  if (op.kind != TextKind::format) check_strings(in[0]);
  if (op.kind == TextKind::join) {
    check_strings(in[1]);
    check_shape(in[1], in[0].shape);
  }
  if (op.kind == TextKind::parse) return {in.encoded(in[0].shape)};
  return {{carrier_of(DataType::string), in[0].shape}};
}

void evaluate(const Context& context, const Text& op, Tensors in, Tensors out) {
  StringTable& strings = strings_of(context);
  if (op.kind == TextKind::format) {
    return visit_wide(in[0].type(), [&]<class Wide>(Wide) {
      map_elements<Wide>(context, in[0], out[0],
                         [&](Wide x) { return strings.intern(context, spelled(x)); });
    });
  }
  if (op.kind == TextKind::parse) {
    return visit_wide(out[0].type(), [&]<class Wide>(Wide) {
      map_elements<int64_t>(context, in[0], out[0],
                            [&](int64_t x) { return parsed<Wide>(strings[x]); });
    });
  }
  for (size_t i = 0; i < in[0].size(); ++i) {
    context.check_cancelled();
    const std::string_view first = strings[in[0].values<int64_t>()[i]];
    const std::string_view second = in.size() > 1 ? strings[in[1].values<int64_t>()[i]] : "";
    context.require_room(first.size() + second.size(), 2);
    out[0].mutable_values<int64_t>()[i] = strings.intern(
        context, op.kind == TextKind::join ? std::string(first).append(second)
                                           : with_case(first, op.kind == TextKind::upper));
  }
}

Results infer(const SplitText& op, const Inputs& in) {
  in.expect(1);
  check_strings(in[0]);
  check_rank(in[0], 1);
  check_model(op.width >= 0, "it can't give {} parts", op.width);
  return {{DataType::int64, in[0].shape}, {in[0].type, {in[0].shape[0], op.width}}};
}

void evaluate(const Context& context, const SplitText& op, Tensors in, Tensors out) {
  StringTable& strings = strings_of(context);
  clear(out);
  for (int64_t i = 0; i < count_of(in[0]); ++i) {
    context.check_cancelled();
    const auto keep = [&](int64_t index, std::string_view part) {
      if (index < op.width)
        out[1].mutable_values<int64_t>()[i * op.width + index] = strings.intern(context, part);
    };
    out[0].mutable_values<int64_t>()[i] = split_one(op, strings[in[0].values<int64_t>()[i]], keep);
  }
}

Family strings_family() {
  return family_of<Text, SplitText>();
}

}  // namespace ulna::op
