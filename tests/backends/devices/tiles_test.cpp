#include <filesystem>

#include <unistd.h>

#include <ulna/backend/cache.hpp>

#include "base/text.hpp"
#include "gpu/operators/gemm.hpp"
#include "tests/backends/devices/device.hpp"

namespace ulna::test {
namespace {

using testing::HasSubstr;

constexpr int64_t filters = 13;
constexpr int64_t shallow = 11;
/// Each member of a team gets several turns, and one gets the channels that are left over.
constexpr int64_t deep = 303;

struct MatrixProduct {
  MatrixProduct(int64_t rows, int64_t depth, const Encoding& encoding)
      : tolerance(depth == shallow ? 1e-6 : 2e-5) {
    Draw draw(1);
    const ValueId x = draw.tensor({rows, depth}, encoding);
    const bool is_integer = encoding.type != DataType::float32;
    const Encoding bytes = int8(depth == shallow ? 0.01F : 0.001F, 0);
    const ValueId weights = draw.weights({depth, filters}, is_integer ? bytes : encoding);
    const ValueId y = draw.add(op::MatMul{}, {x, weights}, encoding);
    input = random_tensor({encoding.type, {rows, depth}, encoding.quantization}, draw.random);
    graph = std::move(draw).finish({y});
  }

  /// Checks the result, and names the kernel that gave it.
  std::string check(const Options& options = {}) const {
    EXPECT_TRUE(
        agrees(run_guarded(graph, {input}, on_device(options)), run(graph, {input})[0], tolerance));
    const PlanReport report = plan_on_device(graph, options).report();
    return std::ranges::max(report.steps, {}, &PlanReport::Step::multiply_adds).kernel;
  }

  double tolerance;
  Tensor input;
  Graph graph;
};

TEST(Tiles, EachThatTuningMayChooseIsRight) {
  const std::filesystem::path folder = testing::TempDir() + text("ulna-tiles-{}", getpid());
  const Options options{.backend_options = {{tested_backend(), {{"cache", folder}}}}};
  const gpu::DeviceTraits device = open_tested()->traits();
  for (const Encoding& encoding : {Encoding{}, int8(0.5F, 3)}) {
    for (const int64_t depth : {shallow, deep}) {
      const MatrixProduct product(37, depth, encoding);
      const gpu::Storage storage{.integer = encoding.type != DataType::float32};
      const Key key = gpu::tile_key({gpu::plain_product(37, depth, filters), storage}, device);
      for (const gpu::Tile& tile : gpu::candidate_tiles(device)) {
        write_cache(folder, key, std::as_bytes(std::span(&tile, 1)));
        const std::string team = tile.team > 1 ? text(" team {}", tile.team) : "";
        EXPECT_THAT(product.check(options),
                    testing::EndsWith(text("{}x{}{}", tile.rows, tile.columns(), team)));
      }
    }
  }
  std::filesystem::remove_all(folder);
}

TEST(Tiles, TeamsShareTheFewOfADeepProduct) {
  if (open_tested()->traits().is_cpu) GTEST_SKIP() << "for GPUs";
  for (const Encoding& encoding : {Encoding{}, int8(0.5F, 3)}) {
    EXPECT_THAT(MatrixProduct(3, 100, encoding).check(), HasSubstr("team 8"));
    // Longer than one burst of a whole team.
    EXPECT_THAT(MatrixProduct(3, 8200, encoding).check(), HasSubstr("team 32"));
    EXPECT_THAT(MatrixProduct(3, 12, encoding).check(), testing::Not(HasSubstr("team")));
  }
}

}  // namespace
}  // namespace ulna::test
