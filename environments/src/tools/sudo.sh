# shellcheck shell=bash disable=SC2154
# Stands in for sudo during one command, and adds -A so that sudo gets its password from our helper.
#
# The host sets:
#   __toolyard_askpass  the path of the helper that askpass.sh has made
#
# sudo refuses -A beside -S. So -S stays if something is piped in, which is the command's own password, and otherwise
# it is dropped. This runs among the user's functions and aliases, hence `builtin` and the prefix of each name.
function sudo {
  builtin local -a __toolyard_options
  builtin local __toolyard_option
  while [[ ${1-} = -[!-]* || ${1-} = --?* ]]; do
    __toolyard_option=$1
    # An S counts only among options that take no value: in `-uSam` it is part of a name.
    if [[ $__toolyard_option = --stdin || ($__toolyard_option = -*S* && $__toolyard_option != -*[!EHSbkv]*) ]]; then
      if ! [[ /dev/stdin -ef /dev/null || -t 0 ]]; then
        command sudo ${__toolyard_options[@]+"${__toolyard_options[@]}"} "$@"
        builtin return
      fi
      if [[ $__toolyard_option != -S && $__toolyard_option != --stdin ]]; then
        __toolyard_options+=("${__toolyard_option//S/}")
      fi
      builtin shift
      builtin continue
    fi

    __toolyard_options+=("$__toolyard_option")
    builtin shift
    # These options take the next word as their value.
    case $__toolyard_option in
      -[CDRTUgprtu] | --user | --group)
        if [[ $# -gt 0 ]]; then
          __toolyard_options+=("$1")
          builtin shift
        fi
        ;;
    esac
  done

  case $(command sudo -V 2>&1 </dev/null) in
    # Before 0.2.11, sudo-rs has no -A. A sudo that runs nothing reads the password instead, and the next sudo with the
    # same parent process needs none. The `:` gives the helper a parent of its own, since it answers each only once.
    'sudo-rs 0.'[01].* | 'sudo-rs 0.2.'[0-9] | 'sudo-rs 0.2.10')
      if ! command sudo -S -v < <("$__toolyard_askpass" 2>/dev/null; builtin :) >/dev/null 2>&1; then
        __toolyard_options+=(-n)
      fi
      command sudo ${__toolyard_options[@]+"${__toolyard_options[@]}"} "$@"
      # As the last command of a subshell, sudo could take the subshell's place, and so have another parent.
      builtin return
      ;;
  esac
  SUDO_ASKPASS=$__toolyard_askpass command sudo -A ${__toolyard_options[@]+"${__toolyard_options[@]}"} "$@"
}
