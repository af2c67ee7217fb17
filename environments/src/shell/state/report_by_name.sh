# shellcheck shell=bash disable=SC2154
# Prints the three large fields of the report that `report.sh` describes: variables, function names and functions.
#
# Bash takes quadratic time to list all its variables or functions, and linear time to print named ones. So a subshell
# prints those that the host knows, unsets them, and lists only what is left. Each subshell costs a fork, so this file
# is sent only for a large state. Its lines are joined into one, so every statement ends in `;`.
#
# The host defines the arrays `__toolyard_variables` and `__toolyard_functions`, with the names that it knows.
__toolyard_report_by_name() {
  (
    builtin declare -p "${__toolyard_variables[@]}";
    # In POSIX mode, a variable that cannot be unset would end the subshell.
    builtin set +o posix;
    builtin unset -v "${__toolyard_variables[@]}" __toolyard_variables __toolyard_functions;
    builtin declare -px;
    builtin declare -p "${!_@}";
  );
  builtin printf '\0';
  __toolyard_print_functions F;
  builtin printf '\0';
  __toolyard_print_functions f;
};

# The flag is `F` for the functions' names, or `f` for their source.
__toolyard_print_functions() (
  builtin local __toolyard_flag="$1";
  # Before bash 5, a function that is printed by name has another format.
  if [[ ${__toolyard_functions-} ]] && ((BASH_VERSINFO[0] >= 5)); then
    builtin declare "-p$__toolyard_flag" -- "${__toolyard_functions[@]}";
    builtin unset -f -- "${__toolyard_functions[@]}";
  fi;
  builtin declare "-$__toolyard_flag";
);
