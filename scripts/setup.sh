# Sourced by the other scripts. It moves to the project's root and defines how they get what they need.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Tools and benchmark peers that are not Debian's packages live here, for all checkouts.
cache="${XDG_CACHE_HOME:-$HOME/.cache}/weft"

build_packages=(
  g++ cmake ninja-build llvm-19-dev libfmt-dev libtbb-dev libdlpack-dev nlohmann-json3-dev libcli11-dev
  libgtest-dev libgmock-dev libhalide14-0-dev libonnx-dev libprotobuf-dev libeigen3-dev zlib1g-dev libzstd-dev
)
python_packages=(python3 python3-dev python3-venv)
# The last three run exported kernels on other CPUs.
test_packages=(python3 libonnx-testdata gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)

is_debian_12() { grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release; }

# Installs those of these Debian packages that are missing. Other systems name their packages otherwise, so there
# `configure` says what is missing.
need_packages() {
  is_debian_12 || return 0
  local missing=() package as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing missing packages${as_root:+ through sudo}: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# need_python NAME REQUIREMENT...: makes $cache/NAME a virtual environment with these requirements.
need_python() {
  local folder="$cache/$1"
  shift
  [[ $(cat "$folder/requirements" 2>/dev/null) != "$*" ]] || return 0
  echo "Installing into $folder: $*" >&2
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@" >&2
  echo "$*" >"$folder/requirements"
}

# need_conda NAME PACKAGE...: makes $cache/NAME an environment with these packages from conda-forge.
need_conda() {
  local folder="$cache/$1" conda
  shift
  [[ $(cat "$folder/requirements" 2>/dev/null) != "$*" ]] || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "These come from conda-forge: $*. Install micromamba, mamba or conda, and run this again." >&2
    exit 1
  fi
  echo "Installing into $folder: $*" >&2
  "$conda" create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@" >&2
  echo "$*" >"$folder/requirements"
}

# Sets $work to a folder that is removed on exit.
make_work_folder() {
  work=$(mktemp -d)
  trap 'rm -rf --one-file-system "$work"' EXIT
}

# quietly COMMAND...: says nothing unless it fails. It needs $work.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }; }

# The builds that follow include the Python package, and $python can test it.
python_options=(-DWEFT_BUILD_PYTHON=OFF)
with_python() {
  need_packages "${python_packages[@]}"
  need_python python nanobind==3.1.0 'numpy>=2.1' ml_dtypes pytest
  python=$cache/python/bin/python
  python_options=(-DWEFT_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python")
}

# configure PRESET [OPTION...]: says nothing unless it fails.
configure() {
  local log
  log=$(cmake --preset "$@" "${python_options[@]}" 2>&1) && return 0
  echo "$log" >&2
  is_debian_12 || echo "weft needs what Debian 12 calls: ${build_packages[*]}" >&2
  exit 1
}

# build PRESET [TARGET...]
build() {
  need_packages "${build_packages[@]}"
  configure "$1"
  cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target} "${@:2}" >&2
}

# as_release_preset PIP...: has pip compile as the release preset does, so that ccache has the objects already.
as_release_preset() {
  CXX=${CXX:-c++} CMAKE_ARGS="-DWEFT_CCACHE=ON -DWEFT_WERROR=ON" CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "$@"
}

# The benchmarks' peers from PyPI, in $cache/peers.
need_peers() { need_python peers numpy onnx 'onnxruntime>=1.26' 'halide==21.*'; }

# PyPI's PyTorch brings gigabytes of CUDA libraries; conda-forge has one for the CPU alone.
need_pytorch() { need_conda pytorch python=3.12 pytorch-cpu torchvision pip; }

# need_release TARGET FILE: builds a target of release 20f3682 from git's history, unless $release_build has its file.
release_build=$cache/release-20f3682/build/release
need_release() {
  [[ ! -e $release_build/$2 ]] || return 0
  mkdir -p "$cache/release-20f3682"
  git archive 20f3682 | tar -x -C "$cache/release-20f3682"
  (cd "$cache/release-20f3682" && build release "$1")
}
