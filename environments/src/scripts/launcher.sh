# The far end of a kept channel. The host defines `word` and `stub` first.
# Each turn starts a bash that waits for its script, behind two relays, so that it has pipes of its own.
# A turn ends only when nobody holds those pipes, so a survivor cannot write into the next command.
{
  unset BASH_ENV ENV
  mark() { printf '\036%s %s\n' "$word" "$1"; }
  while
    mark idle && mark idle >&2 && IFS= read -r line && [ "$line" = "$word" ]
  do
    {
      exec 4>&2 2>/dev/null
      set -m
      "$BASH" --noprofile --norc -c "$stub" bash <&0 2>&4 4>&- &
      set +m
      wait "$!"
      code=$?
      mark "exit $code"
      mark "exit $code" >&4
    } 2> >(exec cat 3>&1 >&2) | cat
  done
  exit
}
