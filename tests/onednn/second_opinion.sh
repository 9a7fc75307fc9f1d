#!/bin/sh
# Checks oneDNN against the reference engine on each problem of benchdnn's smoke files that it runs.
#
#   second_opinion.sh KEIRIN FOLDER
#
# The status is 77, which CTest takes for a skip, if FOLDER does not have those files.
set -eu
keirin=$1 inputs=$2/inputs
if [ ! -d "$inputs" ]; then
  echo "skipped: benchdnn's inputs are not in $2"
  exit 77
fi

status=0
# oneDNN has no primitive for attention on the CPU.
for driver in pool conv deconv matmul ip eltwise binary softmax lnorm bnorm gnorm reduction \
  reorder concat resampling; do
  # Its reference code takes seconds over each 16-bit matmul. Without it, the planner widens them.
  [ $driver = matmul ] && keep=brg_matmul,gemm: || keep=onednn
  output=$("$keirin" bench --plugin=onednn "--global-impl=$keep" --$driver \
    "--batch=$inputs/$driver/test_${driver}_smoke") || status=1
  echo "$output" | grep -Ev '^([0-9]+:(PASSED|SKIPPED)|total)' | sed "s/^/$driver: /"
  echo "$output" | grep -q ':PASSED' || { echo "$driver: oneDNN ran nothing"; status=1; }
done
exit $status
