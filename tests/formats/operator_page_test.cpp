#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/tflite/importer.hpp"
#include "ops/op.hpp"

namespace ulna {
namespace {

constexpr const char* introduction = R"(# Operators

This page lists the TFLite and ONNX operators that Ulna runs. A model that uses anything else is refused
when it is loaded, with a list of all that is missing. This command shows a model's operators, and that list.

```sh
ulna inspect examples/demo/digits.onnx
```

This page is made from the importers' tables. To bring it up to date, run the test program
`formats_test` with `ULNA_UPDATE_DOCS=1`.
)";

constexpr const char* tflite_heading = R"(
## TFLite

The types are those of the main input, and 8- and 16-bit integers may be quantised. See
[tflite.md](tflite.md) for the forms of weights, and for the options that are refused.

| Operator | Versions | Types |
)";

constexpr const char* onnx_heading = R"(
## ONNX

See [onnx.md](onnx.md) for types. The notes say what is refused.

| Operator | Opsets | Notes |
)";

std::string table_of(const std::vector<OperatorSupport>& operators) {
  std::string rows = "|---|---|---|\n";
  for (const auto& [name, versions, notes] : operators) {
    rows += text("| `{}` | {} | {} |\n", name, versions, notes);
  }
  return rows;
}

constexpr const char* core_introduction = R"(# Core operators

Importers lower every model to these operators, and back ends run nothing else. This page is for
those who write a back end or a pass. The headers in
[`include/ulna/backend/ops`](../include/ulna/backend/ops) define each one's operands and attributes.
The version is the newest that a node can have, and [backends.md](backends.md#operators) says how it
keeps an old back end from overlooking an attribute. This prints the operators that one model becomes.

```python
import ulna

session = ulna.load("examples/tour/block.onnx", backends="reference")
print([step.op for step in session.report().steps])
```

This page is made from the list of operators. To bring it up to date, run the test program
`formats_test` with `ULNA_UPDATE_DOCS=1`.

| Kind | Version | Attributes |
|---|---|---|
)";

std::string read_page(const char* path) {
  std::ostringstream written;
  written << std::ifstream(path).rdbuf();
  return written.str();
}

void expect_page(const char* path, const std::string& page) {
  if (std::getenv("ULNA_UPDATE_DOCS") != nullptr) std::ofstream(path) << page;
  EXPECT_EQ(read_page(path), page) << "Run this test with ULNA_UPDATE_DOCS=1 to rewrite " << path;
}

TEST(OperatorPage, ListsWhatTheImportersSupport) {
  expect_page(ULNA_DOCS "/operators.md", text("{}{}{}{}{}", introduction, tflite_heading,
                                              table_of(tflite::supported_operators()), onnx_heading,
                                              table_of(onnx::supported_operators())));
}

TEST(OperatorPage, ListsTheCoreOperators) {
  const char* path = ULNA_DOCS "/core-operators.md";
  const std::string promised = read_page(path);
  std::string page = core_introduction;
  for (const Op& op : Op::all()) {
    std::vector<std::string_view> names;
    std::ranges::transform(op.attributes(), std::back_inserter(names), &Attribute::name);
    const std::string start = text("| `{}` | {} |", op.kind(), op.newest_version());
    const std::string row = text("{} {} |\n", start, names.empty() ? "none" : join(names));
    // This stops the page from being rewritten, too.
    ASSERT_TRUE(promised.find(start) == std::string::npos ||
                promised.find(row) != std::string::npos)
        << op.kind()
        << " has other attributes now. Raise its version, or plug-ins would ignore them.";
    page += row;
  }
  expect_page(path, page);
}

}  // namespace
}  // namespace ulna
