# shellcheck shell=bash
# The far end of a pod's pulse. For each line that it reads, it renews the lease in `keeper.sh` and prints a line.
#
# It uses only builtins, so it answers even if the pod has no room for another process.
# This file is sent as one line in a process argument, so every statement ends in `;`.
while read -r _; do
  echo >/proc/1/fd/9;
  echo;
done;
