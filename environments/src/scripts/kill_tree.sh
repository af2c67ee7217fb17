# Ends process trees: SIGTERM, then SIGKILL after `polls` twentieths of a second. The host defines
# `roots` (process ids, with a space around each), `polls`, and patterns for the two marks: `marker` (the start of
# TOOLYARD_CALL) and `stamp` (the limit on file locks).
# A process belongs if it descends from a member, shares a root's group or session, or inherited a mark.
# With doubtful=true the roots count only if a process in their group has a mark.
# With polls=-1 it only looks, and exits 0 if there is a member.
exec 2>/dev/null
members=' '
marks="TOOLYARD_CALL=(${marker:-x})|^Max file locks +(${stamp:-x}) "

list_processes() {
  table=()
  if [ -e /proc/self/stat ]; then
    for file in /proc/[0-9]*/stat; do
      line=
      read -r -d '' line <"$file"
      set -f -- ${line##*) }
      set +f
      [ -n "$line" ] && [ "$1" != Z ] && table[${#table[@]}]="${line%% *} $2 $3 $4"
    done
  else
    while read -r pid parent group state; do
      [[ $state == Z* ]] || table[${#table[@]}]="$pid $parent $group $group"
    done < <(ps -A -o pid= -o ppid= -o pgid= -o state=)
  fi
}

find_members() {
  local known="$members$roots" before=- file
  for file in $(grep -lsaE "$marks" /proc/[0-9]*/{environ,limits} </dev/null); do
    file=${file#/proc/}
    # The limits of another user's process can be read, but waiting for it to end would be in vain.
    kill -0 "${file%/*}" && known="$known${file%/*} "
  done
  members=' '
  [ "$known" = '  ' ] && return 1
  list_processes
  while [ "$members" != "$before" ]; do
    before=$members
    for row in "${table[@]}"; do
      set -- $row
      [[ $members == *" $1 "* || $1 == "$$" ]] && continue
      [[ $known == *" $1 "* || $members == *" $2 "* || $roots == *" $3 "* || $roots == *" $4 "* ]] && members="$members$1 "
    done
  done
  [ "$members" != ' ' ]
}

# Most sweeps find nothing, and one grep says so sooner than a walk of the table. Status 2 is a file it could not read.
if [ -e /proc/self/stat ]; then
  ids=x${roots// /|}x
  grep -qsaE "$marks|^($ids) [(]|[)] . [0-9]+ ([0-9]+ )?($ids) " /proc/[0-9]*/{environ,limits,stat} </dev/null
  case $? in 1 | 2) exit $((polls < 0)) ;; esac
fi
if [ "$doubtful" = true ]; then
  claimed=$roots roots=' '
  find_members || exit 0
  for row in "${table[@]}"; do
    set -- $row
    [[ $members == *" $1 "* && $claimed == *" $3 "* ]] && roots=$claimed
  done
fi
if ((polls < 0)); then
  find_members
  exit
fi
find_members || exit 0
kill -TERM $members
kill -CONT $members
deadline=$((SECONDS + polls / 20 + 1))
while find_members && ((polls-- > 0 && SECONDS < deadline)); do sleep 0.05; done
for ((round = 0; round < 50; round++)); do
  [ "$members" = ' ' ] && exit 0
  kill -KILL $members
  find_members
done
exit 1
