#include <gmock/gmock.h>

#include <ulna/report.hpp>

namespace ulna::test {
namespace {

using testing::HasSubstr;

TEST(Dot, ShowsAnyNameAsText) {
  const TensorInfo floats{DataType::float32, {4, 8}};
  const PlanReport report{.tensors = {{"a\"];\\N&lt;\n\xff\xc3\xa9", floats}}, .inputs = {0}};
  EXPECT_THAT(to_dot(report), HasSubstr(R"(label="a\"];\\N&amp;lt;\\x0a\\xffé")"));
}

}  // namespace
}  // namespace ulna::test
