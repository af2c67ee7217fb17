# shellcheck shell=bash disable=SC1090,SC1091,SC2154
# Reads the user's set-up into this shell. The host then takes a report of the shell's state.
#
# The host sets:
#   __toolyard_read_rc  `true` if ~/.bashrc and ~/.zshrc are to be read
#   __toolyard_files    an array of further files, which are read last
# The script prints nothing that matters. Its own names start with `__toolyard`, which keeps them out of the report.
#
# The files are not read inside a function, where their `declare` would make local variables. The braces make bash
# parse everything before an alias from those files can change its meaning.
{
  # Takes over the variables that a zsh user's files export. Zsh gets 10 s, and its output is ignored.
  __toolyard_ask_zsh() {
    local flags=-lc
    if [ "$__toolyard_read_rc" = true ]; then
      flags=-lic
    fi
    local report='unset -v SHLVL PWD OLDPWD _; export -p >&9; printf "\0" >&9'
    local command
    printf -v command 'exec %q --noprofile --norc -c %q' "$BASH" "$report"
    if ! IFS= read -r -d '' -t 10 __toolyard_zsh_exports < <(exec "$SHELL" "$flags" "$command" 9>&1 >/dev/null); then
      __toolyard_zsh_exports=
      kill -KILL $!
    fi
  }

  # Whether a profile reads ~/.bashrc, by itself or through ~/.profile. A mention in a comment does not count.
  __toolyard_reads_bashrc() {
    local profile=$1 line
    while IFS= read -r line || [ -n "$line" ]; do
      case "${line%%#*} " in
        *.bashrc[![:alnum:]._-]*) return 0 ;;
        *.profile[![:alnum:]._-]*)
          if [[ $profile != ~/.profile && -r ~/.profile ]] && __toolyard_reads_bashrc ~/.profile; then
            return 0
          fi
          ;;
      esac
    done <"$profile"
    return 1
  }

  __toolyard_is_standard_command() {
    local name=$1
    [[ -f /usr/bin/$name || -f /bin/$name || -f /usr/sbin/$name || -f /sbin/$name ]] || enable -- "$name"
  }

  # An agent expects `ls` to be ls. And nobody could answer `rm -i`, so it would do nothing and report success.
  __toolyard_drop_misleading_aliases() {
    # Listing the aliases costs a process, which most logins can do without.
    if type compgen && ! compgen -a; then
      return
    fi
    local line name
    local asks_first="[ '/](rm|cp|mv|ln)( +-[^ ]+)* +(-[[:alpha:]]*[iI]|--interactive)"
    while IFS= read -r line; do
      [[ $line = 'alias '* ]] || continue
      name=${line#alias }
      name=${name%%=*}
      # These only list the files that they handle.
      case $line in
        "alias cp='cp -v'" | "alias mv='mv -v'" | "alias rm='rm -v'") continue ;;
      esac
      if [[ $line =~ $asks_first ]] || __toolyard_is_standard_command "$name"; then
        unalias -- "$name"
      fi
    done < <(alias -p)
  }

  # /etc/profile often resets PATH, which would lose an image's own folders or an active virtual environment.
  __toolyard_restore_path() {
    local rest=$1: lost='' folder
    while [ -n "$rest" ]; do
      folder=${rest%%:*}
      rest=${rest#*:}
      if [[ -n $folder && :$lost$PATH: != *:"$folder":* ]]; then
        lost+=$folder:
      fi
    done
    export PATH=$lost$PATH
  }

  __toolyard_is_utf8() {
    local LC_ALL=$1 one_letter=$'\xc3\xa9'
    [ "${#one_letter}" = 1 ]
  }

  # A desktop client starts its servers without a locale. Where C.UTF-8 is missing, only the encoding is taken from
  # another locale, so that the order of sorted text does not change.
  __toolyard_default_to_utf8() {
    if [ -n "${LC_ALL-}${LC_CTYPE-}${LANG-}" ]; then
      return
    elif __toolyard_is_utf8 C.UTF-8; then
      export LANG=C.UTF-8
    elif __toolyard_is_utf8 en_US.UTF-8; then
      export LC_CTYPE=en_US.UTF-8
    fi
  }

  __toolyard_inherited_path=$PATH

  # Without a prompt, the system's files leave out completions and the like.
  unset -v PS1
  if [ -r /etc/profile ]; then
    . /etc/profile
  fi
  if [[ $- = *i* ]]; then
    PS1='\$ '
    # A stock .bashrc loads completions unless this test finds POSIX mode. Every command would have to replay them.
    # shellcheck disable=SC2317
    shopt() {
      [[ $* = '-oq posix' ]] || builtin shopt "$@"
    }
  fi

  __toolyard_profile_reads_rc=false
  for __toolyard_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [ -r "$__toolyard_file" ]; then
      if __toolyard_reads_bashrc "$__toolyard_file"; then
        __toolyard_profile_reads_rc=true
      fi
      . "$__toolyard_file"
      break
    fi
  done
  if [[ $__toolyard_read_rc = true && $__toolyard_profile_reads_rc = false && -r ~/.bashrc ]]; then
    . ~/.bashrc
  fi
  builtin shopt -u expand_aliases
  # The second of these may offer to install a missing program, and wait for the answer.
  unset -f shopt command_not_found_handle

  if [[ ${SHELL##*/} = zsh* && -x $SHELL ]]; then
    __toolyard_ask_zsh
    eval "$__toolyard_zsh_exports"
  fi
  __toolyard_drop_misleading_aliases
  __toolyard_restore_path "$__toolyard_inherited_path"
  __toolyard_default_to_utf8

  if [ "${HISTFILE-}" = /dev/null ]; then
    unset -v HISTFILE
  fi
  for __toolyard_file in ${__toolyard_files[@]+"${__toolyard_files[@]}"}; do
    . "$__toolyard_file"
  done
}
