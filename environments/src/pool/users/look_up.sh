# shellcheck shell=bash disable=SC2154
# Looks a user up in the sandbox. `account.rs` is the other side.
#
# The host defines:
#   user        a name or a number. A number needs no account
#   directory   a folder to make for the user if it is missing, or nothing
#
# Prints four lines: the number of the user that runs this, and the wanted user's number, groups and home. The home is
# left empty if it does not exist. If there is no such user, the second line is empty.
exec 2>/dev/null
uid=$(id -u -- "$user")
if [[ -z $uid && $user != *[!0-9]* ]]; then
  uid=$user
fi
IFS=: read -r _ _ _ gid _ home _ < <(getent passwd "$uid")
[ -d "$home" ] || home=
if [[ -n $uid && -n $directory && ! -e $directory ]]; then
  mkdir -p -- "$directory" && chown -- "$uid${gid:+:$gid}" "$directory"
fi
printf '%s\n' "$EUID" "$uid" "$(id -G -- "$user")" "$home"
