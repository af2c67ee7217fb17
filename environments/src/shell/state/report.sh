# shellcheck shell=bash disable=SC2016,SC2064,SC2154,SC2317,SC2329
# Makes a shell report its state when it ends. `report.rs` reads the report.
#
# The host opens descriptor 217, and the report is written there. A NUL comes before and after each of its fields:
#   state, the directory, the umask, `declare` lines for the exported variables and those that start with `_`,
#   the names of the functions, the functions, the aliases with the `extglob` option, end
#
# If the state is large, the host also sends `report_by_name.sh` and sets `__toolyard_is_large`.
#
# Only builtins are used, since a fork would cost more than the rest of a short command. The lines are joined into one,
# so that the command's own line numbers start at 1. That is why every statement ends in `;`.
__toolyard_report() {
  builtin local __toolyard_code="$?";
  builtin unset -f trap __toolyard_report;
  {
    builtin printf '\0%s\0' state;
    builtin pwd;
    builtin printf '\0';
    builtin umask;
    builtin printf '\0';
    if [[ ${__toolyard_is_large-} ]]; then
      __toolyard_report_by_name;
    else
      builtin declare -px;
      builtin declare -p "${!_@}";
      builtin printf '\0';
      builtin declare -F;
      builtin printf '\0';
      builtin declare -f;
    fi;
    builtin printf '\0';
    builtin alias -p;
    builtin shopt -p extglob;
    builtin printf '\0%s\0' end;
  } >&217;
  # The report is made once, though both the wrapper and the EXIT trap ask for it.
  __toolyard_report() { builtin return "$?"; };
  builtin return "$__toolyard_code";
};

# The `&& :` keeps `set -e` and an ERR trap out of the report.
__toolyard_trap='{ __toolyard_report && :; } 2>/dev/null; ';

# Stands in for the builtin, so that an EXIT trap of the command's own gets the report put in front of it.
# Being a function has two costs to undo: bash restores an ERR, DEBUG or RETURN trap that a function resets, and it
# runs the last two for the function itself.
trap() {
  { builtin local __toolyard_flags="$-"; builtin set +x; } 2>/dev/null;
  builtin local __toolyard_code=0;
  builtin trap "$@" || __toolyard_code=$?;
  [[ ${1-} != -- ]] || builtin shift;
  # These options only print.
  if [[ ${1-} != -[lpP]* ]]; then
    builtin local __toolyard_action="${1-}" __toolyard_signal __toolyard_quoted;
    # A lone signal, or `-` in place of an action, resets the trap.
    if [[ $# = 1 || ${1-} = - ]]; then
      __toolyard_action=;
    else
      builtin shift || :;
    fi;
    for __toolyard_signal; do
      case $__toolyard_signal in
        0 | [Ee][Xx][Ii][Tt])
          [[ $BASH_SUBSHELL != 0 ]] || builtin trap -- "$__toolyard_trap$__toolyard_action" EXIT;
          ;;
        [Ee][Rr][Rr])
          builtin trap -- "$__toolyard_action" ERR;
          ;;
        [Rr][Ee][Tt][Uu][Rr][Nn] | [Dd][Ee][Bb][Uu][Gg])
          builtin printf -v __toolyard_quoted %q "$__toolyard_action";
          __toolyard_quoted="trap | __toolyard_report) ;; *) builtin eval -- $__toolyard_quoted ;;";
          builtin trap -- "case \${FUNCNAME-} in $__toolyard_quoted esac" "$__toolyard_signal";
          ;;
      esac;
    done;
  fi;
  [[ $__toolyard_flags != *x* ]] || builtin set -x;
  { builtin return "$__toolyard_code"; } 2>/dev/null;
};

builtin trap -- "$__toolyard_trap" EXIT;
