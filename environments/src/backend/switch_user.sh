# shellcheck shell=bash
# Becomes a command that runs as another user, which takes root. `user.rs` is the other side.
#
# Arguments:  $0 is what to say if that is not allowed, $1 is the user's number, and the rest is the command.
#
# This file is sent as one line in a process argument, so every statement ends in `;` and no backslash is used.
__toolyard_switch_user() {
  local uid=$1 name gid home switch program;
  shift;
  if [ "$uid" = "$EUID" ]; then
    exec "$@";
  fi;
  IFS=: read -r name _ _ gid _ home _ < <(command -p getent passwd "$uid" 2>/dev/null);
  if program=$(PATH=/usr/bin:/bin type -P setpriv); then
    switch=("$program" "--reuid=$uid" "--regid=${gid:-$uid}" --init-groups);
    [ -n "$name" ] || switch[3]=--clear-groups;
  else
    program=$(PATH=/usr/sbin:/usr/bin:/sbin:/bin type -P chroot);
    switch=("$program" "--userspec=${name:-$uid}:${gid:-$uid}" --skip-chdir /);
  fi;
  if ! "${switch[@]}" "$BASH" -c : </dev/null; then
    echo "$0" >&2;
    exit 126;
  fi;
  export HOME=${home:-/} USER=${name:-$uid} LOGNAME=${name:-$uid};
  exec "${switch[@]}" "$@";
};
__toolyard_switch_user "$@";
