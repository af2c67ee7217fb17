# Waits a few seconds for requests in the current directory, and prints each as its id, a space and its JSON.
for ((turn = 0; turn < 200; turn++)); do
  set -- *.request
  [ -e "$1" ] && break
  sleep 0.02 2>/dev/null || { sleep 1 && ((turn += 50)); }
done
for file in *.request; do
  [ -e "$file" ] || continue
  printf '%s ' "${file%.request}" && tr '\n' ' ' <"$file" && echo && rm -- "$file" || exit
done
