# Reports the shell's state on descriptor 217 when it ends, with builtins alone: a fork would cost more than the rest.
# The lines are joined into one, so that the command's own line numbers start at 1.
__toolyard_report() {
  builtin local __toolyard_code="$?";
  builtin unset -f trap __toolyard_report;
  {
    builtin printf '\0%s\0' state;
    builtin pwd; builtin printf '\0';
    builtin umask; builtin printf '\0';
    builtin declare -px; builtin declare -p "${!_@}"; builtin printf '\0';
    builtin declare -F; builtin printf '\0';
    builtin declare -f; builtin printf '\0';
    builtin alias -p; builtin shopt -p extglob; builtin printf '\0%s\0' end;
  } >&217;
  __toolyard_report() { builtin return "$?"; };
  builtin return "$__toolyard_code";
};
__toolyard_trap='{ __toolyard_report && :; } 2>/dev/null; ';
# The command may set an EXIT trap of its own; the report then goes in front of it.
# Being a function has two costs to undo: bash restores an ERR, DEBUG or RETURN trap that a function resets, and it
# runs the last two for the function itself.
trap() {
  { builtin local __toolyard_flags="$-"; builtin set +x; } 2>/dev/null;
  builtin local __toolyard_code=0;
  builtin trap "$@" || __toolyard_code=$?;
  [[ ${1-} != -- ]] || builtin shift;
  if [[ ${1-} != -[lpP]* ]]; then
    builtin local __toolyard_action="${1-}" __toolyard_signal __toolyard_quoted;
    if [[ $# = 1 || ${1-} = - ]]; then __toolyard_action=; else builtin shift || :; fi;
    for __toolyard_signal; do
      case $__toolyard_signal in
        0 | [Ee][Xx][Ii][Tt]) [[ $BASH_SUBSHELL != 0 ]] || builtin trap -- "$__toolyard_trap$__toolyard_action" EXIT ;;
        [Ee][Rr][Rr]) builtin trap -- "$__toolyard_action" ERR ;;
        [Rr][Ee][Tt][Uu][Rr][Nn] | [Dd][Ee][Bb][Uu][Gg])
          builtin printf -v __toolyard_quoted %q "$__toolyard_action";
          builtin trap -- "case \${FUNCNAME-} in trap | __toolyard_report) ;; *) builtin eval -- $__toolyard_quoted ;; esac" "$__toolyard_signal" ;;
      esac;
    done;
  fi;
  [[ $__toolyard_flags != *x* ]] || builtin set -x;
  { builtin return "$__toolyard_code"; } 2>/dev/null;
};
builtin trap -- "$__toolyard_trap" EXIT;
