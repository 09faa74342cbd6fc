#!/usr/bin/env bash
# on_gpu.sh test|bench [ARGUMENTS]: the checks that need a GPU, from a checkout or from the bundle.
# If any is skipped and none fails, the exit status is 77.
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

failed=()
skipped=()
if ! problem=$(build/bin/sfumato generate fox --model starter --device cuda --dry-run 2>&1); then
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

if [[ ${1:-} == bench ]]; then exec python3 -m bench.cuda "${@:2}"; fi

check() { "${@:2}" || failed+=("$1"); }
real_tests=(build/bin/cuda_tests --gtest_brief=1 --gtest_filter='*Gpu.*/Real*')
check "the op table and replay" "${real_tests[@]}"
if python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  check "the comparison with PyTorch" python3 -m pytest -rs tests/python/test_on_gpu.py "${@:2}"
else
  skipped+=("the comparison with PyTorch needs one that is built for CUDA")
fi
if type -P compute-sanitizer >/dev/null; then  # Last, since it is by far the slowest.
  for tool in memcheck racecheck; do
    check "$tool" env SFUMATO_CUDA_TUNE=0 timeout --verbose 1800 compute-sanitizer --tool "$tool" \
      --error-exitcode 1 "${real_tests[@]}"
  done
else
  skipped+=("compute-sanitizer is not on PATH")
fi

for reason in "${skipped[@]}"; do echo "SKIPPED, and not passed: $reason" >&2; done
if ((${#failed[@]} > 0)); then
  printf 'FAILED: %s\n' "${failed[@]}" >&2
  exit 1
fi
((${#skipped[@]} == 0)) || exit 77
