# shellcheck shell=bash disable=SC2154
# Works out where an upload goes, and removes what is left of one. `upload.sh` follows this file.
#
# The host defines:
#   path    the absolute path to write
#   kind    `file` or `folder`
#   name    the name under which the upload is staged

# Sets `target` to the path with its last link followed, and `parent` to the folder that holds it.
locate() {
  local hops=0 next
  target=$path
  while [[ $kind = folder && $target = */ ]]; do
    target=${target%/}
  done
  while [ -L "$target" ] && ((hops++ < 40)); do
    # The dot keeps a newline at the end of the link from being trimmed with the one that `readlink` adds.
    next=$(readlink -- "$target" && echo .)
    next=${next%$'\n.'}
    [[ $next = /* ]] || next=${target%/*}/$next
    target=$next
  done
  parent=${target%/*}
}

# Sets `staging`. A folder that exists may be another file system than its parent, so there the upload waits inside it.
locate_staging() {
  locate
  staging=$parent/$name
  if [[ $kind = folder && -d $target/ && ! -e $staging ]]; then
    staging=$target/$name
  fi
}

discard() {
  locate_staging
  if [ -d "$staging" ]; then
    chmod -R u+rwx -- "$staging"
  fi
  rm -rf -- "$staging"
} 2>/dev/null
