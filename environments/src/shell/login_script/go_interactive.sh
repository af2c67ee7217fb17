# shellcheck shell=bash disable=SC2016,SC2154
# Reads the login files in an interactive shell if ~/.bashrc would return early in any other. Installers such as those
# of nvm and conda append their lines below that return.
#
# The host sets:
#   __toolyard_login  bash that reads the login files and reports the shell's state
# Either this shell is replaced by an interactive one that runs it, or the script runs it itself.
__toolyard_rc_text=
if [ -r ~/.bashrc ]; then
  IFS= read -r -d '' __toolyard_rc_text <~/.bashrc
fi
case $__toolyard_rc_text in
  *'$-'* | *'${-'* | *'$PS1'* | *'${PS1'*)
    # An interactive bash would shorten the user's history file to its default size.
    HISTFILE=/dev/null exec "$BASH" --noprofile --norc +m +o history -i -c "$__toolyard_login"
    ;;
esac
eval "$__toolyard_login"
