# What computing on an NVIDIA GPU needs besides its driver. ./run cuda installs it, and so does any
# command of ./run on a machine that has the driver. Building needs none of it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvrtc
  - libcublas
  - libcudnn=9.19
  - nccl=2
