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

classes="car,van,truck,bus,motorcycle,auto rickshaw,person,airplane,ship,harbor,bridge,storage tank,swimming pool"
common=(--regions --classes "$classes" --epochs 1)

# The first stage starts from the model of release 0.4.0, and learns from the given labels alone.
git -C "$scripts" show 13f673f:retrieval/models/bundled/region.safetensors > start.safetensors
sed -e '/^self_label/d' -e 's/^steps.*/steps = 2700/' -e 's/^mine.*/mine = 0/' "$scripts/region_sets.toml" > first.toml
[ -f first.safetensors ] || skyseek train first.toml -o first.safetensors "${common[@]}" \
  --from start.safetensors --rate 0.0009

# In the second, the first stage's model boxes the unlabelled cars, and a teacher names types of vehicle.
cp "$scripts/region_sets.toml" second.toml
skyseek train second.toml -o region.safetensors "${common[@]}" \
  --from first.safetensors --rate 0.0007 --teacher google/siglip2-base-patch16-224
