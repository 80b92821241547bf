"""browse.py PAGE HEADING...: prints the page's table in Chromium, and again after each click."""

import json
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By

READ_TABLE = """
const [head, ...rows] = [...document.querySelector("table").rows].map(
  (row) => [...row.cells].map((cell) => cell.textContent));
return rows.map((row) => Object.fromEntries(head.map((name, i) => [name, row[i]])));
"""

options = webdriver.ChromeOptions()
for flag in (
    "headless",
    "no-sandbox",
    "window-size=1280,900",
    "host-resolver-rules=MAP * ~NOTFOUND",
):
    options.add_argument(f"--{flag}")
with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as browser:
    browser.get(Path(sys.argv[1]).absolute().as_uri())
    tables = [browser.execute_script(READ_TABLE)]
    for heading in sys.argv[2:]:
        browser.find_element(By.XPATH, f"//th/button[.='{heading}']").click()
        tables.append(browser.execute_script(READ_TABLE))
    requests = browser.execute_script("return performance.getEntriesByType('resource')")
    print(json.dumps({"tables": tables, "log": browser.get_log("browser"), "requests": requests}))
