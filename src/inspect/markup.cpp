#include "inspect/markup.hpp"

#include "base/text.hpp"

namespace ulna::markup {

std::string escaped(std::string_view words) {
  std::string safe;
  for (const char c : words) {
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      safe += text("&#{};", int{c});
    } else if (static_cast<unsigned char>(c) < ' ') {
      safe += text("\\x{:02x}", int{c});
    } else {
      safe += c;
    }
  }
  return safe;
}

std::string time_text(double seconds) {
  if (seconds >= 1) return text("{:.2f} s", seconds);
  return seconds >= 1e-3 ? text("{:.2f} ms", 1e3 * seconds) : text("{:.1f} µs", 1e6 * seconds);
}

const std::string_view page_style = R"css(
:root { color-scheme: light dark; --ink: #1c2330; --faint: #5d6878; --paper: #fff; --rule: #dfe3ea;
  --panel: #f3f5f8; --accent: #2f6fd0; --scratch: #d98a1f; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #9aa5b4; --paper: #14181f;
  --rule: #2c333f; --panel: #1d232d; --accent: #6aa2f5; --scratch: #eab056; } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1180px; margin: 0 auto; padding: 24px; }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 32px 0 2px; }
p { color: var(--faint); margin: 2px 0 10px; }
dl { display: flex; flex-wrap: wrap; gap: 10px; margin: 16px 0; }
dl div { background: var(--panel); border-radius: 6px; padding: 10px 14px; flex: 1 1 130px; }
dt { color: var(--faint); font-size: 12px; }
dd { margin: 0; font-size: 20px; font-weight: 600; white-space: nowrap; }
svg { width: 100%; display: block; font-size: 12px; }
svg text { fill: var(--faint); }
svg text.label { fill: var(--ink); }
svg line { stroke: var(--rule); }
svg line.bound { stroke: var(--ink); stroke-dasharray: 5 4; }
svg rect { fill: var(--accent); stroke: var(--paper); stroke-width: 0.6; }
svg rect.scratch { fill: var(--scratch); }
svg rect:hover { fill: var(--ink); }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 8px; text-align: left; border-bottom: 1px solid var(--rule); white-space: nowrap; }
th { position: sticky; top: 0; background: var(--paper); }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: 2px solid var(--accent); }
th[aria-sort=ascending] button::after { content: " ▲"; }
th[aria-sort=descending] button::after { content: " ▼"; }
.number { text-align: right; }
.long { max-width: 0; overflow: hidden; text-overflow: ellipsis; }
th.long { width: 12%; }
th.wide { width: 22%; }
tbody tr:hover { background: var(--panel); }
)css";

const std::string_view page_script = R"js(
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const numeric = heading.classList.contains("number");
    const order = heading.getAttribute("aria-sort");
    const descending = order ? order === "ascending" : numeric;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const cell = (row) => row.cells[heading.cellIndex];
    const compare = numeric
      ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
      : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent);
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    body.replaceChildren();
    for (const row of rows) body.append(row);
  });
}
)js";

}  // namespace ulna::markup
