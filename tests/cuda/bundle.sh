#!/bin/bash
# Packs the sources with the libraries that `make test-gpu` needs, for a machine that has neither
# the network nor conda. Usage: bundle.sh ARCHIVE, from the top folder.
set -euo pipefail
archive=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
top=$scratch/keirin
environment=$top/.deps/env
mkdir -p "$environment" "${archive%/*}"

git ls-files -z --cached --others --exclude-standard |
  tar --create --null --ignore-failed-read --files-from=- | tar --extract --directory="$top"

# GoogleTest and Ninja need the C++ runtime beside them. Make takes conda-meta for a sign that the
# environment is whole.
(cd .deps/env && cp --archive --parents --target-directory="$environment" \
  bin/ninja conda-meta/history \
  include/{fmt,gmock,gtest,hwy,nlohmann,upb,sqlite3.h,utf8_range.h} \
  lib/lib{fmt,gcc_s,gmock,gtest,hwy,sqlite3,stdc++}*.so* lib/lib{fmt*,upb,utf8_range}.a \
  lib/cmake/{fmt,GTest,hwy} share/cmake/nlohmann_json)
cp /usr/include/kissfft/kissfft.hh "$environment/include" 2>/dev/null || true
find "$environment/lib" -type f '(' -name '*.so.*' -o -name '*.a' ')' -exec strip --strip-debug {} +

tar --create --xz --file="$archive" --directory="$scratch" keirin
mebibytes=$(du --summarize --apparent-size --block-size=1M "$top" | cut -f1)
echo "$1 has $(du --apparent-size --block-size=1M "$archive" | cut -f1) MiB, and $mebibytes MiB unpacked"
