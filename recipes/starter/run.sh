#!/bin/sh
# Train the starter, and put its weights in the package: run.sh WORK_FOLDER [--data DIR]
set -eu
recipe=$(dirname "$0")
work=$1
shift

python "$recipe/prepare.py" "$work" "$@"
stepgrade train "$work/train.jsonl" --validation "$work/validation.jsonl" -o "$work/model" \
    --base HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac \
    --layers 19 --top-layers 8 --tune lora --lora-rank 16 \
    --epochs 1 --learning-rate 5e-4 --batch-tokens 1024 --row-tokens 1024 --validate-every 10000 \
    --false-alarm-rate 0.03 --device cpu --seed 0
python "$recipe/package.py" "$work/model"
