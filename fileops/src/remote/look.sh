# Follows probe.sh, for a read.

# For a file too large to load, prints its start, its count of newlines, its last byte and one page.
page() {
  local first=$1 count=$2 width=$3 most=$4
  [ "$kind" = file ] && ((size > limit)) || return 0
  head -c 8192 <"$target"; end_part
  case $(head -c 2 <"$target" | od -An -tx1) in
    *ff*fe* | *fe*ff*)
      text() { iconv -c -f UTF-16 -t UTF-8 <"$target"; }
      command -v iconv >/dev/null || { echo 'iconv is needed to page through a UTF-16 file this large' >&2; exit 1; }
      text | wc -l; end_part
      text | tail -c 1; end_part ;;
    *)
      text() { cat <"$target"; }
      wc -l <"$target"; end_part
      tail -c 1 <"$target"; end_part ;;
  esac
  text 2>/dev/null | tail -n "+$first" 2>/dev/null | head -n "$count" 2>/dev/null | cut -b "1-$width" 2>/dev/null | head -c "$most"
  end_part
}

# For a missing file, prints the names beside it.
neighbours() {
  [ "$kind" = missing ] && cd -- "${target%/*}/" 2>/dev/null || return 0
  shopt -s dotglob nullglob
  set -- *
  printf '%s\0' "${@:1:20000}"
  end_part
}
