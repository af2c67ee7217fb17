# shellcheck shell=bash disable=SC2154
# Runs one exact command, and says how it ended. `source.rs` and `run.rs` are the other side.
#
# The host defines:
#   __toolyard_word     a random word that the command's output does not hold
#   __toolyard_start    bash that sets the command's variables and replaces its shell with the program
# It then calls `__toolyard_enter`, perhaps `__toolyard_read_from`, and `__toolyard_run`.
#
# A *mark* is the byte 036, the word, a space and a line of text. These go to stderr:
#   bad_directory, bad_input     nothing was run, and the rest of stderr says why
#   not_found, not_executable    the program cannot be started
#   exited CODE, signaled SIGNAL the last mark
#
# Only builtins run here, so the command's PATH cannot change what this does. The names start with `__toolyard`
# because assigning any other could change a variable that the command inherits.

__toolyard_mark() {
  printf '\036%s %s\n' "$__toolyard_word" "$1" >&2
}

# Takes a directory. A failure is repeated in the C locale, in which the host can read its cause.
__toolyard_enter() {
  cd -- "$1" 2>/dev/null && return
  LC_ALL=C
  cd -- "$1" && return
  __toolyard_mark bad_directory
  exit
}

# Takes a file, and `true` if it is to be removed once it is open.
__toolyard_read_from() {
  if [ -d "$1" ]; then
    echo "$1: Is a directory" >&2
  elif [ -r "$1" ] && exec <"$1"; then
    if "$2"; then
      command -p rm -f -- "$1" 2>/dev/null
    fi
    return
  else
    LC_ALL=C
    : <"$1"
  fi
  __toolyard_mark bad_input
  exit
}

# Takes the name of a program, and marks one that cannot be started. The `exec` that follows words the message.
__toolyard_check_program() {
  if [[ $1 != */* ]]; then
    type -P -- "$1" >/dev/null || __toolyard_mark not_found
  elif [ ! -e "$1" ]; then
    __toolyard_mark not_found
  elif [[ -d $1 || ! -x $1 ]]; then
    __toolyard_mark not_executable
  fi
}

# Starts the command as a job, and prints bash's notice of its end and then its status. `wait` gives 143 both for
# `exit 143` and for SIGTERM, and only that notice tells them apart.
__toolyard_supervise() {
  set -m
  eval "$__toolyard_start" <&0 >&5 2>&6 5>&- 6>&- &
  local job=$! status
  wait "$job"
  status=$?
  # With job control, `wait` also returns for a job that was only stopped.
  while kill -0 "$job" 2>/dev/null; do
    command -p sleep 0.1
    wait "$job"
    status=$?
  done
  jobs
  echo "status $status"
}

# Reads what the supervisor printed. Only the notice of an exit holds the code, in whichever language bash speaks.
__toolyard_conclude() {
  local line notices='' status
  while IFS= read -r line; do
    case $line in
      'status '*) status=${line#status } && break ;;
      '[1]'*) notices+=$line ;;
    esac
  done
  if [ -z "$status" ]; then
    return
  elif ((status <= 128)) || [[ $notices = *"$status"* ]]; then
    __toolyard_mark "exited $status"
  else
    __toolyard_mark "signaled $((status - 128))"
  fi
}

__toolyard_run() {
  # The command's outputs move to descriptors 5 and 6, so that nothing that this shell says is mixed into them.
  exec 5>&1 6>&2 2>/dev/null
  # From bash 4.2 on, this saves a process by running the end of the pipeline in this shell.
  shopt -s lastpipe
  __toolyard_supervise 2>&1 | __toolyard_conclude 2>&6
}
