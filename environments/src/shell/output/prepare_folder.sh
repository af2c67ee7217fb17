# shellcheck shell=bash disable=SC2154
# Makes room for one more file of saved output.
#
# The host sets:
#   folder  the private folder that holds all saved output
#   share   `/NAME`, the subfolder of this top-level agent, or nothing for the main agent
# The script prints the folder to save in.
cd "$folder" || exit

# After 7 days a file goes whoever saved it, since its workspace may be long closed.
find . \( -name 'output-*.txt' -mtime +6 -exec rm -f {} + \) \
  -o \( -name 'workspace-*' -mtime +6 -exec rmdir {} + \) 2>/dev/null

if [ -n "$share" ]; then
  mkdir -p ".$share" && cd ".$share" || exit
fi

# Each share keeps its 50 newest files. The names are our own, so `ls` prints them as they are.
# shellcheck disable=SC2012
ls -t output-*.txt 2>/dev/null | tail -n +50 | while read -r old_file; do
  rm -f -- "$old_file"
done
printf %s "$folder$share"
