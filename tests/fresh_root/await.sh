# shellcheck shell=bash

# await PROCESS FILE TEXT: waits until the process has written the text to the file.
await() {
  local deadline=$((SECONDS + 3600))
  until grep -qsF "$3" "$2"; do
    if ! kill -0 "$1" || ((SECONDS > deadline)); then
      cat "$2"
      echo "Never saw: $3"
      exit 1
    fi
    sleep 1
  done
}
