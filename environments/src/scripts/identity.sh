# Tells a process from any other that has had its id: by the boot and its start time. Silent if it has ended.
identity() {
  local line= boot=
  if [ -e /proc/self/stat ]; then
    read -r -d '' line <"/proc/$1/stat"
    read -r boot </proc/sys/kernel/random/boot_id
    set -- ${line##*) }
    [ -z "$line" ] || [ "$1" = Z ] || printf %s "$boot ${20}"
  else
    LC_ALL=C TZ=UTC ps -o lstart= -p "$1"
  fi 2>/dev/null
}
