#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;

TEST(Backends, AreChosenAndConfiguredOnlyByKnownNames) {
  const auto make = [](const Options& options) { return [=] { runtime_for(options); }; };
  EXPECT_THAT(make({.backends = {"npu"}}), fails_with("there is no back end \"npu\"; choose from"));
  EXPECT_THAT(make({.backends = {}}), fails_with("empty"));
  EXPECT_THAT(make({.backends = {"reference", "reference"}}), fails_with("twice"));
  EXPECT_THAT(make({.backend_options = {{"reference", {{"speed", "1"}}}}}),
              fails_with("no option \"speed\""));
  EXPECT_THAT(make({.backend_options = {{"npu", {}}}}), fails_with("not among the back ends"));

  BackendInfo absent{.id = "absent",
                     .unavailable_because = [] { return "no device was found"; },
                     .make = [](const Options&, const BackendOptionValues&) { return nullptr; }};
  register_backend(absent);
  EXPECT_THAT(make({.backends = {"absent"}}), fails_with("no device was found"));
  EXPECT_EQ(list_backends().back().unavailable_because, "no device was found");
  EXPECT_THAT([&] { register_backend(absent); }, fails_with("is taken"));
  absent.id = "Two words";
  EXPECT_THAT([&] { register_backend(absent); }, fails_with("lower-case"));
}

TEST(Backends, ShareUploadsBetweenPlansAndLeaveNothingInASharedPool) {
  Builder builder{Context()};
  const ValueId x = builder.unary(UnaryKind::abs, builder.input(floats));
  const ValueId y = builder.binary(BinaryKind::add, x, 2.0);
  const Graph graph = std::move(builder).finish({y});
  const auto allocator = std::make_shared<CountingAllocator>();
  Options options = options_for({{.memory = Memory::padded, .allocator = allocator}});
  options.pool = std::make_shared<MemoryPool>();
  {
    const auto runtime = runtime_for(options);
    const Plan first(Context(), runtime, graph);
    const Plan second(Context(), runtime, graph);
    EXPECT_EQ(allocator->calls, 1);
    EXPECT_TRUE(same_bits(run(first, {Tensor(floats)}), run(second, {Tensor(floats)})));
    EXPECT_EQ(allocator->calls, 2);
    EXPECT_EQ(first.report().memory.blocks.at(0).memory, "mock0");
  }
  EXPECT_EQ(allocator->live_bytes, 0);
}

}  // namespace
}  // namespace ulna::test
