#include "base/text_files.hpp"

#include <gtest/gtest.h>

#include <ulna/error.hpp>

namespace ulna {
namespace {

using namespace std::string_view_literals;

TEST(TextFiles, ConvertUtf16InEitherByteOrder) {
  const std::string expected = "a\xE2\x82\xAC\xF0\x9F\x90\x88";
  EXPECT_EQ(to_utf8("\xFF\xFE\x61\0\xAC\x20\x3D\xD8\x08\xDC"sv), expected);
  EXPECT_EQ(to_utf8("\xFE\xFF\0\x61\x20\xAC\xD8\x3D\xDC\x08"sv), expected);
  EXPECT_EQ(to_utf8("\xFF\xFE"), "");
}

TEST(TextFiles, RefuseHalfOfAUnitOrOfAPair) {
  for (const std::string_view content :
       {"\xFF\xFE\x61"sv, "\xFF\xFE\x3D\xD8"sv, "\xFF\xFE\x08\xDC"sv, "\xFF\xFE\x3D\xD8\x61\0"sv}) {
    EXPECT_THROW(to_utf8(content), Error);
  }
}

TEST(TextFiles, AreUtf8OnlyAsUnicodeDefinesIt) {
  for (const char* good : {"", "a", "\xEF\xBB\xBF", "\xED\x9F\xBF", "a\xF4\x8F\xBF\xBF"}) {
    EXPECT_TRUE(is_utf8(good)) << good;
  }
  for (const char* bad :
       {"caf\xE9", "\x80", "\xC0\xAF", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_FALSE(is_utf8(bad)) << bad;
  }
}

}  // namespace
}  // namespace ulna
