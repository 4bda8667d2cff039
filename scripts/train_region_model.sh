#!/usr/bin/env bash
# Train the bundled region model. It takes about two hours on one CPU core with bfloat16, and resumes after a kill.
#
#   scripts/train_region_model.sh OUTPUT_FOLDER DATA_FOLDER...
#
# Between them, the data folders hold a folder for each dataset that region_sets.toml names; docs/models.md
# says what each is. The result is OUTPUT_FOLDER/region.safetensors.
set -euo pipefail

scripts=$(dirname "$(realpath "$0")")
mkdir -p "$1"
for data in "${@:2}"; do
  ln -sfn "$(realpath "$data")"/*/ "$1"
done
cd "$1"
[ -d drawn ] || skyseek sample drawn --count 88 --seed 2

# Training starts from the model of release 0.5.0, which also boxes the cars that the overhead sets leave unlabelled.
# DETR completes the labels of the road sets, and SigLIP 2 names types of vehicle.
git -C "$scripts" show 47c05f7:retrieval/models/bundled/region.safetensors > start.safetensors
cp "$scripts/region_sets.toml" sets.toml
classes="car,van,truck,bus,motorcycle,auto rickshaw,person,airplane,ship,harbor,bridge,storage tank,swimming pool"
skyseek train sets.toml -o region.safetensors --regions --classes "$classes" --epochs 1 --rate 0.0007 \
  --from start.safetensors --teacher google/siglip2-base-patch16-224
