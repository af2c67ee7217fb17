# shellcheck shell=bash
# Brings a script's tool calls to the host, on a backend that cannot stream to stdin.
#
# The host has entered the folder in which the script leaves each request as a file ID.request.
# This waits up to about 4 s for one. It prints a line for each, with the id, a space and the JSON, and removes the
# file. It exits with 0 even if there was none, and with another code if a request could not be read or removed.

has_request() {
  local files=(*.request)
  [[ -e ${files[0]} ]]
}

wait_for_request() {
  local waited_ms=0
  while ((waited_ms < 4000)) && ! has_request; do
    # Some `sleep` programs take only whole seconds.
    if sleep 0.02 2>/dev/null; then
      waited_ms=$((waited_ms + 20))
    else
      sleep 1
      waited_ms=$((waited_ms + 1000))
    fi
  done
}

hand_over() {
  local file=$1
  printf '%s ' "${file%.request}" || return
  tr '\n' ' ' <"$file" || return
  echo || return
  rm -- "$file"
}

wait_for_request
for file in *.request; do
  # With no request, the pattern stands for itself.
  if [[ -e $file ]]; then
    hand_over "$file" || exit
  fi
done
