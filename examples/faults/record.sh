#!/bin/bash
# Records each example on this machine's NVIDIA GPU, as the traces in testdata were: record.sh WARPGLASS FOLDER
set -euo pipefail
warpglass=$(realpath "$1") out=$(realpath -m "$2") examples="launch_bound pageable_copy hidden_sync spills low_occupancy hang"
mkdir -p "$out"
cd "$(dirname "$0")"
for name in $examples; do
    nvcc -arch=native -lineinfo -o "$name" "$name.cu" &
    nvcc -arch=native -lineinfo -DREPAIRED -o "$name-repaired" "$name.cu" &
done
wait
for name in $examples; do
    "$warpglass" record -q -o "$out/$name-repaired" -- "./$name-repaired"
    if [ "$name" = hang ]; then
        "$warpglass" record -q -o "$out/hang" -- timeout -s KILL 4 ./hang || true
    else
        "$warpglass" record -q -o "$out/$name" -- "./$name"
    fi
done
"$warpglass" record -q -o "$out/spills-repaired-longer" -- ./spills-repaired 100
for name in $examples; do rm "$name" "$name-repaired"; done
