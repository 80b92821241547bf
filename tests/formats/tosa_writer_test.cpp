#include <memory>

#include <gtest/gtest.h>

#include "formats/tosa/writer.hpp"
#include "memory/budget.hpp"

namespace ulna::tosa {
namespace {

struct Requested final : Cancellation {
  bool is_requested() noexcept override { return true; }
};

TEST(TosaWriter, MakesConstantsUnderTheCallersContext) {
  const auto fill = [](const Context& context, std::span<std::byte>) { context.check_cancelled(); };
  const Block block{
      .tensors = {{"weights", Type::int8, {4}, Constant::derived(Key::unique(), 4, fill)}},
      .operators = {{Code::constant, {}, {0}}},
      .outputs = {0}};
  const auto budget = std::make_shared<MemoryBudget>(1 << 20);
  Requested cancellation;
  EXPECT_THROW(write_block(Context(*budget, cancellation), block), Error);
  EXPECT_NO_THROW(write_block(Context(), block));
}

}  // namespace
}  // namespace ulna::tosa
