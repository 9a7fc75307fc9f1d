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

# The known differences. oneDNN computes these as a difference of much larger terms, so where our
# fills bring the result near zero, it misses the relative threshold by the rounding of those terms.
cancelling='alg=(LOGSOFTMAX|gelu_erf|gelu_tanh|log|mish|soft_relu) |BWD_D.*alg=(logistic|tanh) '

# Fails on any other failure, and on one of those that shows more than a rounding: that of f32, or
# one step of a 16-bit result.
only_known_differences() {
  sed 's/: */:/g' | awk -v known="$cancelling" '
    /rdiff:/ {
      split($(NF - 1), absolute, ":"); split($NF, relative, ":")
      if (!(absolute[2] + 0 < 2e-5 || relative[2] + 0 < 2 ^ -7) || /nan/) bad = 1
      next
    }
    /^\[/ || /^[0-9]+:(FAILED|UNIMPLEMENTED|INVALID)/ && !(/FAILED \(errors/ && $0 ~ known) { bad = 1 }
    /^tests:/ { ended = 1 }
    END { exit bad || !ended }'
}

status=0
# oneDNN has no primitive for attention on the CPU.
for driver in pool conv deconv matmul ip eltwise binary softmax lnorm bnorm gnorm reduction \
  reorder concat resampling; do
  # Its reference code takes seconds over each 16-bit matmul. Without it, the planner widens them.
  [ $driver = matmul ] && keep=brg_matmul,gemm: || keep=onednn
  output=$("$keirin" bench --plugin=onednn --summary=no-failures "--global-impl=$keep" --$driver \
    "--batch=$inputs/$driver/test_${driver}_smoke") ||
    echo "$output" | only_known_differences || status=1
  echo "$output" | grep -Ev '^([0-9]+:(PASSED|SKIPPED)|total)' | sed "s/^/$driver: /"
  echo "$output" | grep -q ':PASSED' || { echo "$driver: oneDNN ran nothing"; status=1; }
done
exit $status
