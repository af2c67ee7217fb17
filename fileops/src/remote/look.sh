# shellcheck shell=bash
# Follows probe.sh for a read whose bytes were not printed, and uses the $kind and $target that it left.
#
# THE HOST SETS
#
#   first_line, line_count
#                   The lines to print of a file that is too large to fetch.
#   line_bytes, total_bytes
#                   The most bytes of one such line, and of them all.
#   max_names       The most names to print of a folder.
#
# IT PRINTS parts that each end in the boundary.
#
#   A large file    Its first bytes; its count of newlines; its last byte; the lines. UTF-16 is turned into UTF-8.
#   A directory     The count of its names; the names, each ended by a NUL, with a slash after those of folders.
#   A missing file  The same, for the folder that it would be in.

declare kind target first_line line_count line_bytes total_bytes max_names

print_text() {
  if [ -n "$is_utf16" ]; then
    iconv -c -f UTF-16 -t UTF-8 <"$target"
  else
    cat <"$target"
  fi
}

print_page() {
  local is_utf16=
  head -c 8192 <"$target"
  end_part
  case $(head -c 2 <"$target" | od -An -tx1) in
    *ff*fe* | *fe*ff*) is_utf16=1 ;;
  esac
  if [ -z "$is_utf16" ]; then
    wc -l <"$target"
    end_part
    tail -c 1 <"$target"
  elif command -v iconv >/dev/null; then
    print_text | wc -l
    end_part
    print_text | tail -c 1
  else
    echo 'iconv is needed to page through a UTF-16 file this large' >&2
    exit 1
  fi
  end_part
  # The commands at the start of the pipe may complain when those after them have had enough.
  { print_text | tail -n "+$first_line" | head -n "$line_count" | cut -b "1-$line_bytes"; } 2>/dev/null |
    head -c "$total_bytes"
  end_part
}

print_names() {
  local folder=$1 name names
  [ -r "$folder/" ] && cd -- "$folder/" 2>/dev/null || return 0
  shopt -s dotglob nullglob
  names=(*)
  echo "${#names[@]}"
  end_part
  for name in "${names[@]:0:max_names}"; do
    [ -d "$name" ] && name+=/
    printf '%s\0' "$name"
  done
  end_part
}

case $kind in
  file) print_page ;;
  directory) print_names "$target" ;;
  missing) print_names "${target%/*}" ;;
esac
