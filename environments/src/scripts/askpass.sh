# Hands the password on stdin to sudo when, and only when, sudo asks. It is never in a file, an argument or the
# command's shell. The host defines `folder`, `id` and `seconds`. Prints the path for SUDO_ASKPASS.
IFS= read -r -d '' password
folder=$folder/$id
mkdir "$folder" || exit 1
trap 'kill -KILL $feeder $timer 2>/dev/null; rm -rf "$folder"' EXIT
mkfifo "$folder/pipe" || exit 1
# One answer for each sudo: repeating a wrong password could lock the account.
printf '%s\n' '#!/bin/sh' 'mkdir "${0%/*}/asked.$PPID" 2>/dev/null || exit 1' \
  'until mkdir "${0%/*}/turn" 2>/dev/null; do [ -p "${0%/*}/pipe" ] || exit 1; sleep 0.05; done' \
  'head -n 1 "${0%/*}/pipe"; rmdir "${0%/*}/turn"' >"$folder/askpass"
chmod 700 "$folder/askpass"
(trap '' PIPE; while [ -p "$folder/pipe" ]; do printf '%s\n' "$password" >"$folder/pipe"; sleep 0.05; done) >/dev/null 2>&1 &
feeder=$!
sleep "$seconds" >/dev/null 2>&1 &
timer=$!
echo "$folder/askpass"
wait "$timer"
