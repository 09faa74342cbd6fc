# What scripts/aarch64.sh runs on this machine.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=15
  - sysroot_linux-aarch64>=2.34
  - qemu-execve-aarch64
