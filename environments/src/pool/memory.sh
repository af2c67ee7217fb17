# shellcheck shell=bash
# Looks for signs that the sandbox has run out of memory. The host sets nothing.
#
# It prints any of these lines:
#   kills COUNT    how many processes the kernel has killed in our cgroup for lack of memory
#   limit BYTES    the cgroup's memory limit
#   tmpfs SIZE_KB FREE_KB PATH    a file system that keeps its files in memory

# Prints the kills and the limit of one cgroup, and fails if there is no such cgroup.
report_cgroup() {
  local events_file=$1 limit_file=$2 name value
  [ -r "$events_file" ] || return 1
  while read -r name value; do
    if [ "$name" = oom_kill ]; then
      echo "kills $value"
    fi
  done <"$events_file"
  if read -r value <"$limit_file"; then
    echo "limit $value"
  fi
}

# A container often has its own cgroup mounted as the root, so the root is tried after the full path.
report_own_cgroup() {
  local controllers path folder
  while IFS=: read -r _ controllers path; do
    case ,$controllers, in
      *,memory,*)
        for folder in "/sys/fs/cgroup/memory$path" /sys/fs/cgroup/memory; do
          report_cgroup "$folder/memory.oom_control" "$folder/memory.limit_in_bytes" && return
        done
        ;;
      ,,)
        for folder in "/sys/fs/cgroup$path" /sys/fs/cgroup; do
          report_cgroup "$folder/memory.events" "$folder/memory.max" && return
        done
        ;;
    esac
  done </proc/self/cgroup
}

report_tmpfs() {
  local path kind options size free
  while read -r _ path kind options _; do
    if [[ $kind = tmpfs && $options = rw* && $path != /proc/* && $path != /sys/* && -d $path ]]; then
      df -Pk "$path" | {
        read -r _
        read -r _ size _ free _
        echo "tmpfs $size $free $path"
      }
    fi
  done </proc/self/mounts
}

report_own_cgroup 2>/dev/null
report_tmpfs 2>/dev/null
