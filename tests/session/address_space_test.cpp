// What a 32-bit process must refuse. Each size here would wrap to one that is small enough to run.

#include <ulna/backend/constant.hpp>
#include <ulna/backend/context.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/arithmetic.hpp"
#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

constexpr int64_t wraps_to_64 = (int64_t{1} << 32) + 64;

class AddressSpace : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_32_bit_addresses) GTEST_SKIP() << "these sizes fit in 64 bits";
  }

  static void expect_too_large(const std::function<void()>& work) {
    expect_error(ErrorKind::out_of_memory, "more than a 32-bit process can address", work);
  }
};

TEST_F(AddressSpace, BoundsATensor) {
  const TensorInfo info{DataType::uint8, {wraps_to_64}};
  std::array<std::byte, 64> memory{};
  expect_too_large([&] { Tensor{info}; });
  expect_too_large([&] { Tensor::borrow(info, std::span<std::byte>(memory)); });
  expect_too_large([&] { OwningTensorHandle(info).allocate(); });
}

TEST_F(AddressSpace, BoundsWorkspacesAndConstants) {
  expect_too_large([] { Context().workspace<std::byte>(wraps_to_64); });
  expect_too_large([] { Context().require_room(1, wraps_to_64); });
  expect_too_large([] { Constant::derived(Key{}, wraps_to_64, {}); });
}

TEST_F(AddressSpace, BoundsATensorOfAGraph) {
  expect_too_large([] {
    GraphBuilder graph;
    graph.output("y", graph.broadcast(graph.input("x", {DataType::uint8, {1}}), {wraps_to_64}));
    Session(graph.build());
  });
}

}  // namespace
}  // namespace ulna::test
