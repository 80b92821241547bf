#!/usr/bin/env bash
# Installs the Debian packages that the given lists name, if any of them is missing.
set -euo pipefail

mapfile -t wanted < <(grep -hvE '^(#|$)' "$@")
if ! command -v dpkg-query >/dev/null; then
  echo "This system has no apt. Ulna needs its equivalents of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  as_root=(sudo)
  if ! sudo true 2>/dev/null; then
    echo "Ulna lacks packages that only root can install. Have this run as root, and try again:" >&2
    echo "  apt-get install ${missing[*]}" >&2
    exit 1
  fi
fi

echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --yes --no-install-recommends "${missing[@]}"
