# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts that source this file use the lists.
# The Debian packages that ./dev and tests/install-peers need, and how they are installed.

# Debian 12's default Clang and Boost are too old, so there their names have a version.
CLANG_SUFFIX=''
if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then CLANG_SUFFIX=-16; fi

BUILD_PACKAGES=(g++ cmake ninja-build pkg-config ccache mold libabsl-dev
  'libboost-json-dev|libboost-json1.81-dev' 'libboost-url-dev|libboost-url1.81-dev' libcrypt-dev
  libfmt-dev libmimalloc-dev libnghttp2-dev libprotobuf-dev libspdlog-dev libssl-dev
  libxxhash-dev libyaml-cpp-dev prometheus-cpp-dev protobuf-compiler zlib1g-dev)
TEST_PACKAGES=(libgtest-dev libgmock-dev librapidcheck-dev python3 python3-h2 python3-pytest
  python3-pytest-xdist python3-cryptography curl git jq openssl etcd-client)
SANITIZER_PACKAGES=("clang$CLANG_SUFFIX" "libclang-rt$CLANG_SUFFIX-dev" "llvm$CLANG_SUFFIX")
# The same version everywhere, since each formats and warns in its own way.
LINT_PACKAGES=(clang-16 clang-format-16 clang-tidy-16 shellcheck flake8 mypy)

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and there is no sudo. As root, run: $*" >&2
    return 1
  fi
}

# is_installed NAME|OTHER...
is_installed() {
  local choices
  IFS='|' read -ra choices <<<"$1"
  [[ $(dpkg-query -W -f ' ${db:Status-Status}' "${choices[@]}" 2>/dev/null) == *' installed'* ]]
}

# install_packages NAME...: does nothing, and needs no root, if they are all there.
# Of NAME|OTHER either will do, and apt takes the first that it has.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt, so nothing is installed. Install what Debian calls:" >&2
    printf '  %s\n' "${@%%|*}" >&2
    return
  fi
  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  # --no-remove: stop, rather than take away a package of the user's that conflicts.
  as_root sh -c "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get satisfy -y -qq \
-o DPkg::Lock::Timeout=300 --no-install-recommends --no-remove ${missing[*]@Q}" >&2
}
