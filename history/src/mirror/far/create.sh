# shellcheck shell=bash disable=SC2154
# Makes an empty copy with the host's `id`. Files that were in its place are moved aside, never deleted.
#
# It prints these fields: where the earlier files are now, or nothing; the marker; the programs found; the clock.
set -e
for program in find stat; do
  if ! type "$program" >/dev/null 2>&1; then
    echo "the sandbox has no \`$program\`, which comes with the core utilities or findutils" >&2
    exit 1
  fi
done
umask 077
mkdir -p -- "$own" "${project%/*}"
rm -f -- "$own/id"
if [[ -e $project || -L $project ]] && ! rmdir -- "$project" 2>/dev/null; then
  mv -- "$project" "$project.before-$id"
  printf %s "$project.before-$id"
fi
end_field
mkdir -- "$project"
advance
echo "$id" >"$own/id"
introduce
