# Enters the directory that $path names or lies in, and prints it and the file's name, links resolved.
name=
if [ -f "$path" ]; then
  while [ -L "$path" ]; do
    link=$(readlink "$path") || exit 11
    case $link in /*) path=$link ;; *) path=${path%/*}/$link ;; esac
  done
  [ -r "$path" ] || exit 11
  name=${path##*/} path=${path%/*}/
elif [ ! -e "$path" ]; then
  exit 10
elif [ ! -d "$path" ]; then
  exit 12
elif [ ! -r "$path" ]; then
  exit 11
fi
cd -P "$path" || exit 11
printf '%s\0%s\0' "$PWD" "$name"
