# shellcheck shell=bash disable=SC2154
# Hands a password to sudo when, and only when, sudo asks. It is never in a file, an argument or the command's shell.
#
# The host sets:
#   folder   the private folder for such helpers
#   id       a name for this helper's own folder in there
#   seconds  how long to serve the password
# The password comes on stdin. The script prints one line, the path for SUDO_ASKPASS, and serves until it is killed or
# its time is up.
IFS= read -r -d '' password
folder=$folder/$id
mkdir "$folder" || exit 1
trap 'kill -KILL $feeder $timer 2>/dev/null; rm -rf "$folder"' EXIT
mkfifo "$folder/pipe" || exit 1

# The helper answers each sudo once, because repeating a wrong password could lock the account. Helpers take turns at
# the pipe, so that each gets a whole line.
cat >"$folder/askpass" <<'HELPER'
#!/bin/sh
folder=${0%/*}
mkdir "$folder/asked.$PPID" 2>/dev/null || exit 1
until mkdir "$folder/turn" 2>/dev/null; do
  [ -p "$folder/pipe" ] || exit 1
  sleep 0.05
done
head -n 1 "$folder/pipe"
rmdir "$folder/turn"
HELPER
chmod 700 "$folder/askpass"

# Writes the password each time that a helper opens the pipe.
feed_pipe() {
  trap '' PIPE
  while [ -p "$folder/pipe" ]; do
    printf '%s\n' "$password" >"$folder/pipe"
    sleep 0.05
  done
}

feed_pipe >/dev/null 2>&1 &
feeder=$!
sleep "$seconds" >/dev/null 2>&1 &
timer=$!
echo "$folder/askpass"
wait "$timer"
