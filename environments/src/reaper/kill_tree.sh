# shellcheck shell=bash disable=SC2154
# Finds and ends process trees at the far end. `script_sweep.rs` and `watchdog.sh` use it, and `host_sweep.rs` follows
# the same rules on the host. It only defines functions; the caller then runs `look` or `kill_and_clean_up`.
#
# The caller defines:
#   roots             an array with the ids of scripts' shells
#   doubtful_roots    the same, for ids that other processes may have by now
#   marks             an array of extended regular expressions. A process has a mark if its `environ` or its `limits`
#                     in /proc matches one
#   cleanups          an array of bash commands, to run once the processes are gone
#   grace_polls       the time between SIGTERM and SIGKILL, in twentieths of a second
#   sigkill_seconds   how long processes get to vanish after SIGKILL
#
# A process is a *member* if it is a root, is in a root's group or session, has a mark, or descends from a member.
# Nothing is printed. Both functions return 0 if no member is running at their end, and STILL_RUNNING if one is.
exec 2>/dev/null
STILL_RUNNING=3

# Adds each process that has a mark to the array `candidates`.
add_marked_candidates() {
  local file pid
  ((${#marks[@]} > 0)) || return 0
  # shellcheck disable=SC2013 # These paths hold no spaces.
  for file in $(grep -lsaE "${marks[@]/#/-e}" /proc/[0-9]*/{environ,limits} </dev/null); do
    pid=${file//[!0-9]/}
    # The limits of another user's process can be read, but waiting for it to end would be in vain.
    kill -0 "$pid" && candidates[pid]=$pid
  done
}

# Fills the arrays `parent_of`, `group_of` and `session_of`, by process id. Zombies and this shell are left out.
read_process_table() {
  local file line pid parent group session state
  parent_of=() group_of=() session_of=()
  if [ -e /proc/self/stat ]; then
    for file in /proc/[0-9]*/stat; do
      line=
      read -r -d '' line <"$file"
      # The program's name can hold anything, so the fields are counted from the parenthesis that ends it.
      # shellcheck disable=SC2086
      [ -z "$line" ] || add_process "${line%% *}" ${line##*) }
    done
  else
    while read -r pid state parent group; do
      add_process "$pid" "$state" "$parent" "$group" "$group"
    done < <(ps -A -o pid= -o state= -o ppid= -o pgid=)
  fi
}

# Takes the id of a process, and then the fields that follow its name in /proc/PID/stat. `ps` gives only the first four.
add_process() {
  local pid=$1 state=$2 parent=$3 group=$4 session=$5 threads=${19:-1}
  # A process whose first thread has ended shows as a zombie while its other threads run on.
  if [[ $state == Z* ]] && ((threads <= 1)); then
    return
  fi
  if [ "$pid" != "$$" ]; then
    parent_of[pid]=$parent
    group_of[pid]=$group
    session_of[pid]=$session
  fi
}

# Sets the array `members`, by process id, and fails if there is none. A process that an earlier call found stays a
# member, even if it has no mark and its parent has ended since.
find_members() {
  local pid has_grown=true
  local -a candidates=() is_root=()
  for pid in "${members[@]}" "${roots[@]}"; do
    candidates[pid]=$pid
  done
  for pid in "${roots[@]}"; do
    is_root[pid]=true
  done
  add_marked_candidates
  members=()
  ((${#candidates[@]} > 0)) || return 1
  read_process_table
  while $has_grown; do
    has_grown=false
    for pid in "${!parent_of[@]}"; do
      if [[ -z ${members[pid]} ]] && belongs "$pid"; then
        members[pid]=$pid
        has_grown=true
      fi
    done
  done
  ((${#members[@]} > 0))
}

# Succeeds if a process is a member, as far as the members that have been found so far can tell.
belongs() {
  local pid=$1
  local parent=${parent_of[pid]} group=${group_of[pid]} session=${session_of[pid]}
  [[ -n ${candidates[pid]} || -n ${members[parent]} || -n ${is_root[group]} || -n ${is_root[session]} ]]
}

# Fails if there is certainly no member. Most sweeps find none, and one grep says so sooner than reading the table.
may_have_members() {
  local ids patterns=("${marks[@]/#/-e}")
  [ -e /proc/self/stat ] || return 0
  if ((${#roots[@]} > 0)); then
    printf -v ids '%s|' "${roots[@]}"
    local is_a_root="^(${ids%|}) [(]"
    local in_root_group_or_session="[)] . [0-9]+ ([0-9]+ )?(${ids%|}) "
    patterns+=("-e$is_a_root" "-e$in_root_group_or_session")
  fi
  ((${#patterns[@]} > 0)) || return 1
  grep -qsaE "${patterns[@]}" /proc/[0-9]*/{environ,limits,stat} </dev/null
  # Status 1 is no match, and 2 is no match with a file that could not be read. Any other failure proves nothing.
  local status=$?
  ((status != 1 && status != 2))
}

# Adds to `roots` each doubtful root whose group holds a member, which proves that the id has not been reused.
trust_vouched_roots() {
  local root pid
  ((${#doubtful_roots[@]} > 0)) && find_members || return 0
  for root in "${doubtful_roots[@]}"; do
    for pid in "${members[@]}"; do
      if [ "${group_of[pid]}" = "$root" ]; then
        roots+=("$root")
        break
      fi
    done
  done
}

# Sets `members`. Like a kill, it succeeds if there is none.
look() {
  members=()
  may_have_members || return 0
  trust_vouched_roots
  find_members || return 0
  return "$STILL_RUNNING"
}

# Sends SIGTERM, waits out the grace, and sends SIGKILL until no member is left.
kill_members() {
  local polls=$grace_polls rounds=0 deadline
  look && return 0
  kill -TERM "${members[@]}"
  # A stopped process would not act on SIGTERM.
  kill -CONT "${members[@]}"
  # Looking takes time too, so the clock limits the grace as well as the count of polls.
  deadline=$((SECONDS + grace_polls / 20 + 1))
  while find_members && ((polls > 0 && SECONDS < deadline)); do
    polls=$((polls - 1))
    sleep 0.05
  done
  deadline=$((SECONDS + sigkill_seconds + 1))
  while ((${#members[@]} > 0)); do
    # On a machine so busy that one look uses up the time, SIGKILL is still sent three times.
    ((rounds < 3 || SECONDS < deadline)) || return "$STILL_RUNNING"
    kill -KILL "${members[@]}"
    rounds=$((rounds + 1))
    # The first rounds do not pause, so that they can catch up with processes that keep forking.
    ((rounds < 20)) || sleep 0.05
    find_members
  done
  return 0
}

kill_and_clean_up() {
  local status cleanup
  kill_members
  status=$?
  for cleanup in "${cleanups[@]}"; do
    (eval "$cleanup") </dev/null
  done
  return "$status"
}
