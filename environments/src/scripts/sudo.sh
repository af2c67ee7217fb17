# Stands in for sudo during one command. The host defines `__toolyard_askpass`.
# sudo refuses -A beside -S. So -S stays if something is piped in, which is the command's own password, and else goes.
function sudo {
  builtin local -a __toolyard_options
  while [[ ${1-} = -[!-]* || ${1-} = --?* ]]; do
    if [[ $1 = --stdin || ($1 = -*S* && $1 != -*[!EHSbkv]*) ]]; then
      if ! [[ /dev/stdin -ef /dev/null || -t 0 ]]; then
        command sudo ${__toolyard_options[@]+"${__toolyard_options[@]}"} "$@"
        builtin return
      fi
      [[ $1 = -S || $1 = --stdin ]] || __toolyard_options+=("${1//S/}")
    else
      __toolyard_options+=("$1")
      if [[ $# -gt 1 && ($1 = -[CDRTUgprtu] || $1 = --user || $1 = --group) ]]; then
        __toolyard_options+=("$2")
        builtin shift
      fi
    fi
    builtin shift
  done
  SUDO_ASKPASS=$__toolyard_askpass command sudo -A ${__toolyard_options[@]+"${__toolyard_options[@]}"} "$@"
}
