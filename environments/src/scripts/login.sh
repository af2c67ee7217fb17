# Reads the login files as `bash -l` would, and then the files in `__toolyard_files`.
__toolyard_path=$PATH
__toolyard_profile=
[ -r /etc/profile ] && . /etc/profile
for __toolyard_file in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [ -r "$__toolyard_file" ]; then
    IFS= read -r -d '' __toolyard_profile <"$__toolyard_file"
    . "$__toolyard_file"
    break
  fi
done
if [[ $__toolyard_bashrc = true && $__toolyard_profile != *.bashrc* && -r ~/.bashrc ]]; then . ~/.bashrc; fi
# Some systems make these ask first. Nobody could answer, so they would do nothing and report success.
for __toolyard_file in rm cp mv; do
  alias "$__toolyard_file" && [[ $(alias "$__toolyard_file") = *"='$__toolyard_file -"[iI]"'" ]] && unalias "$__toolyard_file"
done
# /etc/profile often resets PATH, which would lose an image's own folders or an active virtual environment.
__toolyard_lost=
IFS=: read -r -a __toolyard_folders <<<"$__toolyard_path"
for __toolyard_file in ${__toolyard_folders[@]+"${__toolyard_folders[@]}"}; do
  [[ -z $__toolyard_file || :$__toolyard_lost$PATH: = *:"$__toolyard_file":* ]] || __toolyard_lost+=$__toolyard_file:
done
export PATH=$__toolyard_lost$PATH
for __toolyard_file in ${__toolyard_files[@]+"${__toolyard_files[@]}"}; do . "$__toolyard_file"; done
