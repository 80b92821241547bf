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

TEST(Dot, KeepsLongCharactersAndEscapesOneThatIsCutShort) {
  const TensorInfo floats{DataType::float32, {4, 8}};
  const PlanReport report{.tensors = {{"€😀\xe2\x82", floats}}, .inputs = {0}};
  EXPECT_THAT(to_dot(report), HasSubstr(R"(label="€😀\\xe2\\x82")"));
}

}  // namespace
}  // namespace ulna::test
