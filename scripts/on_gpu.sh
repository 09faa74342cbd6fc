#!/usr/bin/env bash
# on_gpu.sh test|bench [ARGUMENTS]: the checks that need a GPU, from a checkout or from the bundle.
# If any is skipped and none fails, the exit status is 77. A part that runs out of time fails.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# A PyTorch for CUDA brings NVIDIA's libraries. They find one another by the loader's path.
if [[ -z ${SFUMATO_CUDA_LIBRARIES:-} ]]; then
  site=$(python3 -c 'import site; print(site.getsitepackages()[0])')
  for folder in "$site"/nvidia/*/lib; do
    [[ ! -d $folder ]] || export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  done
fi
export PYTHONPATH=$PWD/packages:$PWD/tests/python${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

limit=${SFUMATO_CUDA_SECONDS:-570}
if [[ ! $limit =~ ^[1-9][0-9]*$ ]]; then
  echo "SFUMATO_CUDA_SECONDS must be a whole number of seconds, not $limit" >&2
  exit 2
fi

# by PERCENT COMMAND...: stops it, and fails, once that share of the limit has passed since the
# start. So time that one part leaves goes to the next.
by() {
  local deadline=$((limit * $1 / 100)) status=0
  timeout --kill-after=5 $((deadline > SECONDS ? deadline - SECONDS : 1)) "${@:2}" &
  trap 'kill $!; exit 130' INT TERM  # Ctrl-C does not reach the process group that timeout makes.
  wait $! || status=$?
  trap - INT TERM
  if ((status != 0 && SECONDS >= deadline)); then
    echo "Out of time after $SECONDS of $limit seconds. SFUMATO_CUDA_SECONDS allows more." >&2
  fi
  return $status
}

failed=()
skipped=()
plan=(build/bin/sfumato generate fox --model starter --device cuda --dry-run)
if ! problem=$(by 15 "${plan[@]}" 2>&1); then
  if [[ $problem == *"known-answer check"* && ${1:-} != bench ]]; then
    failed+=("${problem#sfumato: }")  # The op table goes on to show which op is at fault.
  elif [[ $problem == *"cuda cannot be used"* && $problem != *"known-answer check"* ]]; then
    echo "SKIPPED, and not passed: ${problem#sfumato: }" >&2
    exit 77
  else
    echo "FAILED: planning a job for the GPU: $problem" >&2
    exit 1
  fi
fi

# check NAME PERCENT COMMAND...
check() { by "${@:2}" || failed+=("$1"); }

run_tests() {
  local tests=(build/bin/cuda_tests --gtest_brief=1) report status=0
  report=$(mktemp)
  check "the op table and replay" 45 "${tests[@]}" --gtest_output="xml:$report" \
    --gtest_filter='*Gpu.*/Real-*.OneRowForEachOp*'
  if grep -q 'result="skipped"' "$report"; then skipped+=("some of cuda_tests"); fi
  rm "$report"

  if type -P compute-sanitizer >/dev/null; then
    local sanitize=(env SFUMATO_CUDA_TUNE=0 compute-sanitizer --error-exitcode 1)
    local sample=("${tests[@]}" --gtest_filter='Gpu.*/Real:*.OneRowForEachOp*')
    check memcheck 58 "${sanitize[@]}" --tool memcheck "${sample[@]}"
    # Races within the libraries' kernels are not ours to mend, and by far the slowest to look for.
    check racecheck 68 "${sanitize[@]}" --tool racecheck --kernel-name kns=sfumato "${sample[@]}"
  else
    skipped+=("compute-sanitizer is not on PATH")
  fi

  by 100 python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || status=$?
  if ((status == 0)); then
    check "the comparison with PyTorch" 100 python3 -m pytest -rs tests/python/test_on_gpu.py "$@"
  elif ((status == 1)); then
    skipped+=("the comparison with PyTorch needs one that is built for CUDA")
  else
    failed+=("starting PyTorch")
  fi
}

if [[ ${1:-} == bench ]]; then
  check "the benchmark" 100 python3 -m bench.cuda "${@:2}"
else
  run_tests "${@:2}"
fi

for reason in "${skipped[@]}"; do echo "SKIPPED, and not passed: $reason" >&2; done
if ((${#failed[@]} > 0)); then
  printf 'FAILED: %s\n' "${failed[@]}" >&2
  exit 1
fi
((${#skipped[@]} == 0)) || exit 77
