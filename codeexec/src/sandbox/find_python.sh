# Sets `python`, or exits 127. The host defines `login_path` and exports the script's variables.
python=
for prefix in "$VIRTUAL_ENV" "$CONDA_PREFIX"; do
  [[ -z $python && -n $prefix && -x $prefix/bin/python3 ]] && python=$prefix/bin/python3
done
[ -n "$python" ] || python=$(PATH=$PATH:$login_path; type -P python3) || {
  python=$(PATH=$PATH:$login_path; type -P python) &&
    "$python" -c 'import sys; sys.exit(sys.version_info[0] < 3)' </dev/null 2>/dev/null
} || {
  echo 'execute_code needs Python 3, and there is no python3 on PATH in this environment.' \
    'Install it or choose an image that has it; until then, call the other tools directly.' >&2
  exit 127
}

# pyenv's shim takes longer than Python does. Go round it where its choice is plain, and use it otherwise.
root=${python%/shims/python3}
if [[ $root != "$python" && -d $root/versions ]]; then
  version=$PYENV_VERSION place=$PWD
  until [[ -z $place || -f $place/.python-version ]]; do place=${place%/*}; done
  file=$place/.python-version
  [ -f "$file" ] || file=$root/version
  [[ -z $version && -f $file ]] && IFS=$' \t\r' read -r version _ <"$file"
  if [[ -n $version && $version != */* && -x $root/versions/$version/bin/python3 ]]; then
    python=$root/versions/$version/bin/python3
    PATH=${python%/*}:$PATH
  fi
fi
