# Comes before commit.sh when the only step replaces a file that has one name. Bash parses as it goes, so this saves
# the commonest edit a quarter of its time. It makes the same checks, and leaves whatever is unusual to what follows.
# The host sets $file, and $new_sum and $old_sum as cksum prints them.

directory=${file%/*}/ name=${file##*/}
if [[ -w $file && -O $file && -G $file && -w $directory && -r $directory && ${#name} -le 100 ]]; then
  side=$directory.$name.toolyard-$id-0.new
  stop() { trap '' HUP INT TERM PIPE; wait; rm -f -- "$side"; echo "$1 0"; exit 1; }
  trap 'stop interrupted' HUP INT TERM PIPE
  trap '' XFSZ
  set -C
  umask 077
  exec 20<"$directory"
  flock -w 5 20 2>/dev/null &
  locker=$!
  if [ -n "$inline" ]; then printf %s "$content" >"$side"; else cat >"$side" 20<&-; fi || stop failed
  received=1
  cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$file" "$side" 2>/dev/null &
  wait "$locker"
  sums=$(exec cksum -- "$side" "$file" 2>/dev/null)
  if wait $! && [[ $sums == "$new_sum "*$'\n'"$old_sum "* && ! -L $file && -O $file && -G $file && -O $side && -G $side ]]; then
    trap '' HUP INT TERM PIPE
    mv -f -- "$side" "$file" 2>/dev/null && { echo done; exit; }
    [ -e "$side" ] || exit 1
  fi
fi
