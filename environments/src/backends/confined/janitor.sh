# shellcheck shell=bash
# The janitor: waits outside the sandbox for toolyard to end in any way, and then removes what would be left.
# `janitor.rs` is the other side.
#
# Stdin carries orders of three fields, each ended by a NUL:
#   sandbox PID NAMESPACE      the sandbox's process 1, and the link that names its process namespace
#   folder PATH ''             a folder to remove
#   placeholder PATH CONTENT   a file in a Git folder, to remove if it still has this content. Without content it is
#                              a folder, to remove if it is still empty
# The work begins when stdin ends. Nothing is printed.
trap '' HUP INT TERM
sandbox_pid='' sandbox_namespace=''
folders=() placeholders=() contents=()

sandbox_is_alive() {
  # The id alone might be another process's by now.
  [[ -n $sandbox_pid && $(readlink "/proc/$sandbox_pid/ns/pid") == "$sandbox_namespace" ]]
}

# Process 1 ends by itself when toolyard does, unless a command has stopped it with a debugger.
end_sandbox() {
  local polls=200
  while ((polls > 0)) && sandbox_is_alive; do
    kill -KILL "$sandbox_pid"
    sleep 0.05
    polls=$((polls - 1))
  done
}

# Every toolyard that relies on a placeholder holds a shared lock on it, and the last one removes it.
remove_placeholder() {
  local path=$1 content=$2
  [[ -f $path || -d $path ]] || return
  if type -P flock && ! flock --nonblock "$path" true; then
    return
  fi
  if [ -z "$content" ]; then
    rmdir -- "$path"
  elif [[ -f $path && $(<"$path") == "$content" ]]; then
    rm -f -- "$path"
  fi
}

# Commands and the kernel both leave folders without permissions, which have to be given back first.
remove_folder() {
  local folder=$1
  rm -rf -- "$folder" && return
  chmod -R u+rwX -- "$folder"
  rm -rf -- "$folder"
}

while IFS= read -r -d '' order && IFS= read -r -d '' subject && IFS= read -r -d '' detail; do
  case $order in
    sandbox)
      sandbox_pid=$subject
      sandbox_namespace=$detail
      ;;
    folder) folders+=("$subject") ;;
    placeholder)
      placeholders+=("$subject")
      contents+=("$detail")
      ;;
  esac
done

end_sandbox
for index in "${!placeholders[@]}"; do
  remove_placeholder "${placeholders[index]}" "${contents[index]}"
done
for folder in "${folders[@]}"; do
  remove_folder "$folder"
done
