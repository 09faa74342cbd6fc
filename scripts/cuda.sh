# Sourced by ./run: NVIDIA's libraries, and the checks that need a GPU.

install_cuda_libraries() {
  local path=$PATH
  use_environment cuda "$root/cuda-environment.yml"
  PATH=$path
  export SFUMATO_CUDA_LIBRARIES=$cuda/lib
}

# Names them if they are installed already, and downloads nothing.
find_cuda_libraries() {
  [[ -f $(environment_prefix cuda "$root/cuda-environment.yml")/.complete ]] || return 0
  [[ -n ${SFUMATO_CUDA_LIBRARIES+set} ]] || install_cuda_libraries
}

# They are a download of a gigabyte, so only for a machine with a GPU and a job that may use it.
offer_cuda_libraries() {
  [[ -e /dev/nvidiactl || -e /dev/dxg ]] && type -P nvidia-smi >/dev/null || return 0
  [[ -n ${SFUMATO_CUDA_LIBRARIES+set} || " $* " =~ \ --device[\ =]cpu\  ]] || install_cuda_libraries
}

# cuda_bundle FILE: all that scripts/on_gpu.sh needs on a host that has PyTorch for CUDA 13.
cuda_bundle() {
  local archive folder=$build/sfumato-cuda package site
  archive=$(realpath "$1")
  rm -rf "$folder"
  "$root/scripts/package.py" folder "$folder/build" "$build/bin/cuda_tests"
  tar -C "$root" -c --exclude=__pycache__ bench scripts/on_gpu.sh tests/python pyproject.toml \
    assets/starter/tokenizer | tar -C "$folder" -x
  site=$(python -c 'import site; print(site.getsitepackages()[0])')
  mkdir "$folder/packages"
  for package in diffusers importlib_metadata; do  # Such hosts seldom have these.
    (cd "$site" && tar -c --exclude=__pycache__ "$package" "$package"-*-info) |
      tar -C "$folder/packages" -x
  done
  tar -C "$build" -c sfumato-cuda | xz --threads=0 --x86 --lzma2=preset=9 >"$archive.part"
  mv "$archive.part" "$archive"
  echo "$archive"
}
