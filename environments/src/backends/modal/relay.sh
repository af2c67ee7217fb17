# shellcheck shell=bash
# The far end of a relay: it gives a command live streams where the gateway can only run short, separate commands.
#
# The host runs this as `bash -c SCRIPT relay ACTION FOLDER ARGUMENT...`, with one FOLDER for each relay:
#   run PATIENCE COMMAND...  runs COMMAND on named pipes in FOLDER, and lasts as long as the relay does
#   wait_for_start           exits with 0 once `run` has started the command, or with 1 after 20 s
#   write                    decodes base64 from stdin into the command's input
#   tell WORD                sends `run` one of: alive, eof (end the command's input), close
#   collect                  waits for output, and prints these lines:
#                              STREAM LENGTH BASE64   a piece of stdout (1) or stderr (2), and its length in base64
#                              exit CODE              the command has ended, and all its output has been printed
#                              end COUNT              always last: how many pieces there were
# The last three exit with 3 if the relay is gone. It needs bash 4, for `read -t` with fractions.
action=$1
folder=$2
shift 2
RELAY_GONE=3
LONGEST_WAIT_SECONDS=20
MOST_PIECES=16
MOST_CHARACTERS=1000000

# Holds the command's pipes open until it is told to close, or has heard nothing for `patience` seconds.
run() {
  local patience=$1 word
  shift
  mkdir -m 700 "$folder" || exit
  mkfifo "$folder"/{stdin,stdout,stderr,control,never} || exit
  # A pipe that is open for both reading and writing never blocks an open, and keeps its contents between visits.
  exec 3<>"$folder/stdin" 4<>"$folder/stdout" 5<>"$folder/stderr" 6<>"$folder/control"
  # Without job control, a background command would ignore SIGINT.
  set -m
  {
    : >"$folder/ready"
    "$@" <&7 >&8 2>&9 6>&- 7<&- 8>&- 9>&-
    echo $? >"$folder/code"
    echo eof >&6
  } 7<"$folder/stdin" 8>"$folder/stdout" 9>"$folder/stderr" 3>&- 4>&- 5>&- </dev/null >/dev/null 2>&1 &
  set +m
  while read -r -t "$patience" -u 6 word; do
    case $word in
      eof) exec 3>&- ;;
      close) break ;;
    esac
  done
  rm -rf "$folder"
}

wait_for_start() {
  until [ -e "$folder/ready" ]; do
    ((SECONDS < LONGEST_WAIT_SECONDS)) || exit 1
    sleep 0.01
  done
}

enter_folder() {
  cd "$folder" 2>/dev/null || exit $RELAY_GONE
  [ -p control ] || exit $RELAY_GONE
}

tell() {
  local word=$1
  enter_folder
  echo "$word" 1<>control
}

write() {
  enter_folder
  # Being a reader for a moment keeps the open from blocking. After that, a write with no reader gets SIGPIPE.
  exec 3<>stdin
  exec 4>stdin
  exec 3>&-
  base64 -d >&4
}

# Copies what stdin holds now, up to 1 MiB, and never waits for more.
copy_available() {
  local reads
  for ((reads = 0; reads < 16; reads++)); do
    read -r -t 0 || break
    dd bs=65536 count=1 2>/dev/null
  done
}

collect() {
  local pieces=0 characters=0 quiet_rounds=0 exit_code='' pieces_before stream descriptor piece
  tell alive
  exec 3<>stdout 4<>stderr 5<>never
  while ((pieces < MOST_PIECES && characters < MOST_CHARACTERS && SECONDS < LONGEST_WAIT_SECONDS)) && [ -p control ]; do
    # The code is read before the pipes are, so that empty pipes then prove that no output is left.
    if [ -s code ]; then
      read -r exit_code <code
    fi
    pieces_before=$pieces
    for stream in 1 2; do
      descriptor=$((stream + 2))
      read -r -t 0 -u $descriptor || continue
      piece=$(copy_available <&$descriptor | base64 -w 0)
      echo "$stream ${#piece} $piece"
      pieces=$((pieces + 1))
      characters=$((characters + ${#piece}))
    done
    if ((pieces > pieces_before)); then
      continue
    fi
    if [ -n "$exit_code" ]; then
      echo "exit $exit_code"
      break
    fi
    # After some output it waits one more round, since the exit often follows and would cost another request.
    if ((pieces > 0)); then
      quiet_rounds=$((quiet_rounds + 1))
      ((quiet_rounds < 2)) || break
    fi
    # Nothing is ever written to this pipe, so this sleeps without starting a process.
    read -r -t 0.01 -u 5
  done
  echo "end $pieces"
}

"$action" "$@"
