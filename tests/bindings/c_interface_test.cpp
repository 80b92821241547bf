// Saving from a builder, and the C interface.

#include <gmock/gmock.h>
#include <unistd.h>

#include <ulna/ulna.h>
#include <ulna/ulna.hpp>

#include "base/text.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// y = quantise(relu(x . w)), saved.
class Shipping : public testing::Test {
 protected:
  Shipping() {
    GraphBuilder builder;
    const auto x = builder.input("x", {DataType::float32, {1, 2}});
    const auto w = builder.constant(Tensor({2, 2}, std::vector<float>{1, 2, 3, -4}));
    builder.output("y",
                   builder.quantize(builder.relu(builder.matmul(x, w)), DataType::int8, {0.5F, 1}));
    save(builder.build(), path_);
  }
  ~Shipping() override { std::filesystem::remove(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / text("shipping_{}.ulna", getpid());
};

TEST_F(Shipping, ASavedModelRunsAndKeepsItsNames) {
  const Session session(Model::load(path()));
  const std::vector inputs{Tensor({1, 2}, std::vector<float>{1, 1})};
  EXPECT_EQ(session.model().format(), "Ulna 2");
  EXPECT_THAT(session.run(inputs)[0].to_floats(), ElementsAre(4, 0));
  EXPECT_THAT(session.fetch(inputs, {"matmul_0"})[0].to_floats(), ElementsAre(4, -2));
  EXPECT_TRUE(compare(session.model(), inputs).agrees);

  Profile profile;
  profile.add(session.profile(inputs));
  EXPECT_EQ(profile.nodes().front().multiply_adds, 4);
  EXPECT_THAT(profile.to_html(session), HasSubstr("matmul matmul_0"));
  EXPECT_THAT(profile.to_trace(), HasSubstr("matmul_0"));
}

TEST_F(Shipping, CLoadsDescribesAndRuns) {
  const std::array<const char*, 4> options{"backends=cpu,reference", "cpu.winograd=off",
                                           "exact=true"};
  ulna_session* session = nullptr;
  ASSERT_EQ(ulna_load(path().c_str(), options.data(), &session), ULNA_OK) << ulna_last_error();
  ulna_tensor input{};
  ASSERT_EQ(ulna_describe_input(session, 0, &input), ULNA_OK);
  EXPECT_STREQ(input.name, "x");
  const std::array<float, 2> values{1, 1};
  input.data = values.data();
  ulna_results* results = nullptr;
  ASSERT_EQ(ulna_run(session, &input, ulna_input_count(session), &results), ULNA_OK);
  ulna_free(session);

  ulna_tensor output{};
  ASSERT_EQ(ulna_result(results, 0, &output), ULNA_OK);
  EXPECT_STREQ(output.name, "y");
  EXPECT_EQ(std::tuple(output.type, output.channels, *output.scales),
            std::tuple(ULNA_INT8, 1, 0.5F));
  const auto* stored = static_cast<const int8_t*>(output.data);
  EXPECT_THAT(std::vector(stored, stored + output.bytes), ElementsAre(9, 1));
  EXPECT_EQ(ulna_result(results, 1, &output), ULNA_INVALID_ARGUMENT);
  ulna_free_results(results);
}

TEST_F(Shipping, CGetsStatusesForExceptions) {
  ulna_session* session = nullptr;
  EXPECT_EQ(ulna_load("/no/such.onnx", nullptr, &session), ULNA_IO);
  EXPECT_THAT(ulna_last_error(), HasSubstr("/no/such.onnx"));
  EXPECT_EQ(ulna_load(nullptr, nullptr, &session), ULNA_INVALID_ARGUMENT);
  EXPECT_EQ(ulna_load_bytes("not a model", 11, nullptr, &session), ULNA_INVALID_MODEL);
  for (const char* wrong :
       {"threads=two", "threads=", "exact=perhaps", "speed=high", "exact", "backends=gpu"}) {
    const std::array<const char*, 2> options{wrong};
    EXPECT_EQ(ulna_load(path().c_str(), options.data(), &session), ULNA_INVALID_ARGUMENT) << wrong;
  }
  ASSERT_EQ(session, nullptr);

  ASSERT_EQ(ulna_load(path().c_str(), nullptr, &session), ULNA_OK);
  const std::array<float, 2> values{};
  const std::array<ulna_tensor, 6> wrong{
      {{.rank = 2, .shape = {1, 2}, .bytes = 8},
       {.rank = 2, .shape = {1, 2}, .data = &values, .bytes = 4},
       {.rank = 2, .shape = {-1, -2}, .data = &values, .bytes = 8},
       {.rank = 1, .shape = {2}, .data = &values, .bytes = 8},
       {.rank = 9},
       {.type = 13}}};
  ulna_results* results = nullptr;
  for (const ulna_tensor& input : wrong) {
    EXPECT_EQ(ulna_run(session, &input, 1, &results), ULNA_INVALID_ARGUMENT);
  }
  EXPECT_EQ(ulna_run(session, nullptr, 1, &results), ULNA_INVALID_ARGUMENT);
  EXPECT_EQ(results, nullptr);
  ulna_free(session);
}

}  // namespace
}  // namespace ulna::test
