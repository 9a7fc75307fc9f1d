#!/bin/sh
# Runs benchdnn's own batch files, which are not part of this project.
#
#   benchdnn_suites.sh KEIRIN FOLDER list|smoke|ci|all [OPTION...]
#
# FOLDER has inputs/, listed/ and counts.tsv. `list` compares what each file expands to with the
# latter two. The others run those files, with the options, and show all but the passes and skips.
# The status is 77, which CTest takes for a skip, if there is no FOLDER. A cross-compiled KEIRIN
# runs in the environment's EMULATOR.
set -eu
keirin=$1 folder=$2 what=$3
shift 3
if [ ! -f "$folder/counts.tsv" ]; then
  echo "skipped: benchdnn's inputs are not in $folder"
  exit 77
fi
output=$(mktemp)
trap 'rm -f "$output"' EXIT

bench() {
  ${EMULATOR-} "$keirin" bench "$@" "--${file%%/*}" "--batch=$folder/inputs/$file" > "$output"
}

check_list() {
  bench --mode=L || return
  listed=$(grep -c :LISTED "$output")
  echo "$listed problems, expected $count"
  [ "$listed" -eq "$count" ] || return
  list=$folder/listed/${file##*/}.txt
  [ ! -f "$list" ] || sed -n 's/.*__REPRO: //p' "$output" | diff - "$list"
}

check_results() {
  passed=true
  bench --check-ref-impl=true --summary=no-failures "$@" || passed=false
  grep -Ev '^[0-9]+:(PASSED|SKIPPED)' "$output"
  $passed
}

failed=
if [ "$what" = list ]; then
  while read -r file count; do
    case $file in */*) echo "$file" && check_list || failed="$failed $file" ;; esac
  done < "$folder/counts.tsv"
fi
for file in $(cd "$folder/inputs" && echo */test_*); do
  case $what:$file in
    all:* | smoke:*_smoke | ci:*_ci) echo "$file" && check_results "$@" ;;
  esac || failed="$failed $file"
done
[ -z "$failed" ] || { echo "FAILED:$failed"; exit 1; }
