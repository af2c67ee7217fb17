# shellcheck shell=bash
# Keeps other toolyard processes out of a folder. See commit.sh for the protocol. The host sets nothing for this file,
# and it prints nothing.
#
# The lock is flock(2) on the folder itself, which the kernel releases when the script ends, however it ends. Where
# there is no flock program, or the filesystem has no such locks, the lock is a file `.toolyard-lock` in the folder.

# Each lock keeps a descriptor open. The low numbers are left to the other files.
next_descriptor=20
lock_files=()

# Locks a folder, whose path ends in a slash, or a file. Returns 1 if it is still taken after `seconds`, and 2 if it
# cannot be locked at all.
lock() {
  local place=$1 seconds=$2
  local deadline=$((SECONDS + seconds)) descriptor=$next_descriptor
  if [ -r "$place" ] && command -v flock >/dev/null; then
    next_descriptor=$((descriptor + 1))
    # A patch in hundreds of folders needs more descriptors than the 256 that some systems allow by default.
    ((descriptor != 200)) || ulimit -Sn hard 2>/dev/null
    # Bash 3 takes the number of a descriptor only as a literal.
    eval "exec $descriptor<\"\$place\"" || return 2
    flock -w "$seconds" "$descriptor" 2>/dev/null && return
    # Either the time is up, or this is BusyBox's flock, which has no -w.
    retry_until "$deadline" flock -n "$descriptor" 2>/dev/null
    case $? in
      0) return 0 ;;
      1) return 1 ;;
    esac
  fi
  # A file has no place for a lock file. The lock on its folder has to do.
  [[ $place == */ ]] || return 0
  retry_until "$deadline" take_lock_file "$place.toolyard-lock"
}

# Runs a command until it returns something other than 1, or $SECONDS reaches the deadline. Returns its last status.
retry_until() {
  local deadline=$1 status
  shift
  while true; do
    "$@"
    status=$?
    ((status == 1 && SECONDS < deadline)) || return "$status"
    sleep 0.02 2>/dev/null || sleep 1
  done
}

# Creates the file, which noclobber makes exclusive. Returns 1 if another process has it, and 2 if it cannot be made.
take_lock_file() {
  local file=$1
  if is_abandoned "$file"; then
    rm -f -- "$file"
  fi
  if { echo "$$ $HOSTNAME" >"$file"; } 2>/dev/null; then
    lock_files+=("$file")
    return 0
  fi
  [ -w "${file%/*}/" ] && return 1
  echo "${file%/*}/ cannot be locked: Permission denied" >&2
  return 2
}

# Succeeds if the holder of a lock file is dead. If it cannot be asked, it is taken for dead after ten minutes, which is
# longer than the host lets a commit run.
is_abandoned() {
  local file=$1 holder machine
  [ -f "$file" ] || return 1
  read -r holder machine 2>/dev/null <"$file"
  if [ -O "$file" ] && [ "$machine" = "$HOSTNAME" ]; then
    ! kill -0 "$holder" 2>/dev/null
  else
    [ -n "$(find "$file" -mmin +10 2>/dev/null)" ]
  fi
}

release_lock_files() {
  ((${#lock_files[@]} == 0)) || rm -f -- "${lock_files[@]}"
}
