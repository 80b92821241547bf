#!/usr/bin/env bash
# wheels.sh PROCESSOR [PYTHON VERSION]...: builds manylinux_2_28 wheels into dist/, on x86-64.
# Python 3.12's wheel keeps to the stable ABI, so it serves every later version too.
set -euo pipefail
cd "$(dirname "$0")/.."

processor=$1
shift
(($#)) || set -- 3.10 3.11 3.12
work=$PWD/build/manylinux

# conda_environment NAME PACKAGE...
conda_environment() {
  local folder=$work/$1
  shift
  [[ -f $folder/installed.txt && $(<"$folder/installed.txt") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Wheels are built with conda-forge's compilers. Install micromamba, and try again." >&2
    exit 1
  fi
  echo "Installing $*"
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
  [[ -d $folder/bin ]] || { echo "micromamba could not install $*" >&2 && exit 1; }
  echo "$*" >"$folder/installed.txt"
}

mapfile -t compilers < <(grep -vE '^(#|$)' requirements/conda-compilers.txt)
conda_environment compilers "${compilers[@]}"
scripts/venv.sh "$work/tools" requirements/packaging.txt

mkdir -p dist
for version in "$@"; do
  conda_environment "python$version" "python=$version" pip
  # Installed ahead, or pip would fetch those for the target's processor.
  PYTHON=$work/python$version/bin/python scripts/venv.sh "$work/builder$version" requirements/wheels.txt
  # The pip of Python 3.10 has no short form of this flag.
  settings=(--config-settings "build-dir=$work/$processor"
            --config-settings "cmake.toolchain-file=$PWD/cmake/manylinux.cmake")
  rm -rf "$work"/{un,}checked "$work/$processor/CMakeCache.txt"
  # Python's and NumPy's headers describe the same types on both processors, so the host's serve.
  ULNA_WHEEL_PROCESSOR=$processor _PYTHON_HOST_PLATFORM=linux-$processor \
    SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-$processor-linux-gnu.so \
    "$work/builder$version/bin/pip" wheel --no-deps --no-build-isolation \
    --wheel-dir "$work/unchecked" "${settings[@]}" .
  # The drivers are the device's own, and a plug-in whose driver is missing is passed over.
  PATH=$work/tools/bin:$PATH auditwheel repair --wheel-dir "$work/checked" \
    --exclude libEGL.so.1 --exclude libGLESv2.so.2 --exclude libOpenCL.so.1 \
    "$work"/unchecked/*.whl
  # auditwheel can't be told another processor's policy, so it finds the oldest that the wheel meets.
  # The pattern matches nothing if that is a later one.
  "$work/tools/bin/wheel" tags --remove --platform-tag "manylinux_2_28_$processor" \
    "$work"/checked/*manylinux_2_2[0-8]_"$processor".whl
  mv "$work"/checked/*.whl dist/
done
