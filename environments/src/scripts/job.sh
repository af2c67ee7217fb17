# Supervises a background job so that it outlives the host process. The host defines `folder`, `id`, `script`,
# `inherited_path` and the function `identity`. Output goes to stdout and to a spool of two segments, each named
# after its offset. The exit code goes to a file. Descriptor 4 tells the host how far things are.
folder=$folder/$id
mkdir "$folder" || exit 1
exec 4>&2 2>/dev/null

spool() {
  local start=0 size=0 grown previous= current
  # Unlike head, dd passes on each read at once.
  while
    printf -v current '%s/out.%015d' "$folder" "$start"
    dd bs=16384 count=64 >>"$current" && grown=$(wc -c <"$current") && ((grown > size))
  do
    size=$((grown))
    if ((size >= 262144)); then
      [ -z "$previous" ] || rm -f "$previous"
      previous=$current start=$((start + size)) size=0
    fi
  done
  exec cat
}

# The relay outlasts the spool, which would otherwise write into a folder that the host is removing.
exec > >(
  trap '' HUP PIPE TERM
  exec 4>&- 5> >(spool >/dev/null 4>&-)
  spooler=$!
  tee /dev/fd/5
  exec 5>&-
  wait "$spooler"
)
relay=$!
printf '%s\0%s\0' "$folder" "$(identity $$)" >&4
trap : HUP TERM
PATH=$inherited_path "$BASH" --noprofile --norc -c 'eval "$(</dev/fd/3)"' bash 2>&1 \
  3< <(printf %s "printf '%d\\0' \$\$ >&4; exec 3<&- 4>&-; $script")
code=$?
exec >/dev/null </dev/null
# The relay ends with the output, unless a descendant still holds it.
for ((round = 0; round < 50; round++)); do
  kill -0 "$relay" || break
  sleep 0.02
done
echo "$code" >"$folder/exit"
exit "$code"
