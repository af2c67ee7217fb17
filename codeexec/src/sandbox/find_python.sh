# shellcheck shell=bash
# Chooses the Python that runs a script.
#
# The host sets:  login_path  the PATH at login, searched after the script's own PATH
#                 It has also entered the script's directory and exported the script's variables.
# This sets:      python      the interpreter's path. PATH gains a pyenv version's folder if that was chosen.
# It prints nothing. If there is no Python 3, it says so on stderr and exits with 127.

# Sets `python` to the first of: the active virtual environment's, conda's, and one on PATH. Fails if there is none.
find_python() {
  # shellcheck disable=SC2154 # The host sets login_path.
  local search_path=$PATH:$login_path
  local prefix
  for prefix in "$VIRTUAL_ENV" "$CONDA_PREFIX"; do
    python=$prefix/bin/python3
    if [[ -n $prefix && -x $python ]]; then
      return 0
    fi
  done
  if python=$(PATH=$search_path type -P python3); then
    return 0
  fi
  # Plain `python` may be Python 2.
  python=$(PATH=$search_path type -P python) || return 1
  "$python" -c 'import sys; sys.exit(sys.version_info[0] < 3)' </dev/null 2>/dev/null
}

# Sets `version` to the one that pyenv would select: from its variable, the nearest .python-version, or its own file.
find_pyenv_version() {
  local pyenv_root=$1
  version=$PYENV_VERSION
  if [[ -n $version ]]; then
    return
  fi
  local directory=$PWD
  until [[ -z $directory || -f $directory/.python-version ]]; do
    directory=${directory%/*}
  done
  local file=$directory/.python-version
  if [[ ! -f $file ]]; then
    file=$pyenv_root/version
  fi
  if [[ -f $file ]]; then
    IFS=$' \t\r' read -r version _ <"$file"
  fi
}

# pyenv's shim takes longer to start than Python does. This replaces it where the selected version is installed under
# exactly that name, and otherwise leaves the choice to the shim.
skip_pyenv_shim() {
  local pyenv_root=${python%/shims/python3}
  if [[ $pyenv_root = "$python" || ! -d $pyenv_root/versions ]]; then
    return
  fi
  local version
  find_pyenv_version "$pyenv_root"
  local folder=$pyenv_root/versions/$version/bin
  if [[ -n $version && $version != */* && -x $folder/python3 ]]; then
    python=$folder/python3
    PATH=$folder:$PATH
  fi
}

if ! find_python; then
  echo 'execute_code needs Python 3, and there is no python3 on PATH in this environment.' \
    'Install it or choose an image that has it; until then, call the other tools directly.' >&2
  exit 127
fi
skip_pyenv_shim
