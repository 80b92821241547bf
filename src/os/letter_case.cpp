#include "os/letter_case.hpp"

#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <memory>

#include "base/fail.hpp"

namespace ulna {

std::string with_case(std::string_view words, bool upper) {
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  check_supported(utf8 != nullptr, "changing case needs the locale C.UTF-8; install it");
  // This is the calling thread's alone.
  const std::unique_ptr<std::remove_pointer_t<locale_t>, locale_t (*)(locale_t)> restore(
      uselocale(utf8), uselocale);

  std::string changed;
  std::mbstate_t state{};
  for (std::string_view rest = words; !rest.empty();) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, rest.data(), rest.size(), &state);
    check_argument(length <= rest.size(), "the string {} isn't UTF-8", quote(words));
    rest.remove_prefix(std::max<size_t>(length, 1));
    const auto other = static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    std::array<char, MB_LEN_MAX> bytes{};
    changed.append(bytes.data(), std::wcrtomb(bytes.data(), other, &state));
  }
  return changed;
}

}  // namespace ulna
