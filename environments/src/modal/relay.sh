# The far end of a relay. Arguments: an action, the relay's folder, and the action's own.
action=$1 folder=$2
shift 2
closed=3

# Runs a command on named pipes, and holds them open until it is told to close or hears nothing for $1 seconds.
run() {
  patience=$1
  shift
  mkdir -m 700 "$folder" && mkfifo "$folder"/{0,1,2,control,never} || exit
  exec 3<>"$folder/0" 4<>"$folder/1" 5<>"$folder/2" 6<>"$folder/control"
  # Without job control, a background command would ignore SIGINT.
  set -m
  {
    : >"$folder/ready"
    "$@" <&7 >&8 2>&9 6>&- 7<&- 8>&- 9>&-
    echo $? >"$folder/code"
    echo eof >&6
  } 7<"$folder/0" 8>"$folder/1" 9>"$folder/2" 3>&- 4>&- 5>&- </dev/null >/dev/null 2>&1 &
  set +m
  while read -r -t "$patience" -u 6 word && [ "$word" != close ]; do
    [ "$word" = eof ] && exec 3>&-
  done
  rm -rf "$folder"
}

enter() { cd "$folder" 2>/dev/null && [ -p control ] || exit $closed; }

# Opening a pipe for reading too never blocks.
tell() { enter && echo "$1" 1<>control; }

wait_for_start() {
  until [ -e "$folder/ready" ]; do
    ((SECONDS < 20)) || exit 1
    sleep 0.01
  done
}

write() {
  enter
  exec 3<>./0 4>./0 3>&-
  base64 -d >&4
}

# Copies what a pipe holds, up to 1 MiB, and never waits for more.
gulp() {
  for ((reads = 0; reads < 16; reads++)); do
    read -r -t 0 || break
    dd bs=65536 count=1 2>/dev/null
  done
}

# Waits for output, then prints a few megabytes of it at most, in pieces: descriptor, length, base64.
collect() {
  tell alive
  exec 3<>./1 4<>./2 5<>never
  pieces=0 size=0 quiet=0 code=
  while ((pieces < 16 && size < 1000000 && SECONDS < 20)) && [ -p control ]; do
    [ -s code ] && read -r code <code
    before=$pieces
    for stream in 1 2; do
      read -r -t 0 -u $((stream + 2)) || continue
      piece=$(gulp <&$((stream + 2)) | base64 -w 0)
      echo "$stream ${#piece} $piece"
      pieces=$((pieces + 1)) size=$((size + ${#piece}))
    done
    ((pieces > before)) && continue
    [ -n "$code" ] && echo "exit $code" && break
    ((pieces > 0 && ++quiet > 1)) && break
    read -r -t 0.01 -u 5
  done
  echo "end $pieces"
}

"$action" "$@"
