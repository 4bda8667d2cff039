#!/usr/bin/env bash
# Train the bundled scene model. docs/models.md describes the data and the recipe.
#
#   scripts/train_scene_model.sh DATA MORE WORK [options of `skyseek train`]
#
# DATA holds ucm, rsicd, vhr10 and highway. MORE holds eurosat, resisc12, dior, planes, pools, simd, drone-cars, cctv,
# roads and streets. The model is written to WORK/scene.safetensors. After a kill, the same command resumes.
set -euo pipefail
data=$(realpath "$1") more=$(realpath "$2") work=$3
shift 3
mkdir -p "$work"

# Training starts from the scene model of release 0.4.0, which is also its teacher.
start=$work/scene-0.4.0.safetensors
[ -s "$start" ] || git -C "$(dirname "$0")" show 13f673f:retrieval/models/bundled/scene.safetensors > "$start"

[ -d "$work/drawn" ] || skyseek sample "$work/drawn" --count 440 --seed 1

# Boxes name the vehicles in a frame, but not the kind of view. So some frames also become class folders.
add_frames() { # SOURCE_FOLDER CLASS_FOLDER EVERY
    mkdir -p "$work/cameras/$2"
    find "$1" -name '*.jpg' | LC_ALL=C sort | awk "NR % $3 == 0" | while read -r frame; do
        cp "$frame" "$work/cameras/$2/"
    done
}
add_frames "$data/highway/train" "train/traffic camera" 6
add_frames "$more/roads/train" "train/traffic camera" 4
add_frames "$more/cctv/train" "train/traffic camera" 50
add_frames "$more/streets/train" "train/street level" 12
add_frames "$more/cctv/val" "val/traffic camera" 10
add_frames "$more/streets/valid" "val/street level" 20

# HRPlanes calls its one class "0".
mkdir -p "$work/planes/train"
cp -u "$more"/planes/train/*.jpg "$work/planes/train"
sed 's/"name":"0"/"name":"airplane"/' "$more/planes/train/_annotations.coco.json" > "$work/planes/train/_annotations.coco.json"

skyseek train \
    "$data/ucm" "$data/rsicd" "$work/drawn" \
    "$more/eurosat" "$more/resisc12" "$work/cameras" \
    "$data/vhr10" "$more/dior" "$work/planes" "$more/pools" "$more/simd" "$more/drone-cars" "$more/cctv" \
    -o "$work/scene.safetensors" --recipe broaden --from "$start" --teacher "$start" "$@"
