# shellcheck shell=bash
# The keeper: process 1 of a pod, which ends the pod once nobody has renewed its lease for $1 seconds.
#
# A holder renews the lease by writing a line to /proc/1/fd/9, as `pulse.sh` does.
# Kubernetes rewrites a dollar sign that is followed by another or by a bracket, so this script has neither.
lease_seconds=$1

# A command that signals every bash must not take the pod with it.
trap '' HUP INT QUIT TERM
# A pipe that is open at both ends never runs dry, and needs no file system to write to.
exec 9<> <(:)
# Bash collects no orphan while it is in a timed `read`, so a child does the reading. It is replaced if it is killed.
until (while read -r -t "$lease_seconds" -u 9 _; do :; done); do :; done
