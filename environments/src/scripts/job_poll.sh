# Looks at a job that this process has no stream to. The host defines `folder`, `root`, `known` (the root's identity),
# `cursor` and the function `identity`. Prints the state, the offset of what follows, and the spool from there.
exec 2>/dev/null
state=lost
[ "$(identity "$root")" = "$known" ] && state=running
if read -r code <"$folder/exit"; then
  state=$code
  sleep 0.1
fi
echo "$state"
segments=("$folder"/out.*)
[ -e "${segments[0]}" ] || { echo "$cursor"; exit 0; }
first=$((10#${segments[0]##*.}))
((cursor >= first)) || cursor=$first
echo "$cursor"
for file in "${segments[@]}"; do
  start=$((10#${file##*.}))
  tail -c "+$((cursor > start ? cursor - start + 1 : 1))" "$file" || break
done
exit 0
