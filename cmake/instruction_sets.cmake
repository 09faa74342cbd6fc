# Kernels are built for the baseline, AVX2 and AVX-512, or NEON; the program picks when it runs.
set(instruction_sets
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
