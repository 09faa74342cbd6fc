// cuBLASLt's matrices are column-major, and only so does it add a bias. Read that way, ours are
// their transposes, so out = a b is asked for as outᵀ = bᵀ aᵀ.

#include <fmt/ranges.h>

#include "sfumato/backend/cuda/libraries.h"

namespace sfumato::cuda {
namespace {

constexpr int kCandidates = 6;

using Owned = std::unique_ptr<void, int (*)(Handle)>;
using Setter = int (*)(Handle, int, const void*, size_t);

template <class T>
void set(Setter setter, const Owned& descriptor, int attribute, T value) {
  api().check_cublas(setter(descriptor.get(), attribute, &value, sizeof(T)));
}

int data_type(DType dtype) {
  return dtype == DType::F32 ? CUDA_R_32F : dtype == DType::F16 ? CUDA_R_16F : CUDA_R_16BF;
}

bool is_row_major(const View& x) {
  return (x.shape[2] == 1 || x.strides[2] == 1) && (x.shape[1] == 1 || x.strides[1] >= x.shape[2]);
}

/// Of the matrix as it is stored.
Owned layout_of(const View& given) {
  const View x = is_row_major(given) ? given : transposed(given);
  const int64_t leading = x.shape[1] == 1 ? x.shape[2] : x.strides[1];
  Handle handle = nullptr;
  api().check_cublas(api().cublasLtMatrixLayoutCreate(&handle, data_type(x.dtype), x.shape[2],
                                                      x.shape[1], leading));
  Owned layout(handle, api().cublasLtMatrixLayoutDestroy);
  if (x.shape[0] > 1) {
    const Setter setter = api().cublasLtMatrixLayoutSetAttribute;
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(x.shape[0]));
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.strides[0]);
  }
  return layout;
}

Owned description_of(const Gemm& gemm) {
  Handle handle = nullptr;
  api().check_cublas(api().cublasLtMatmulDescCreate(&handle, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Owned description(handle, api().cublasLtMatmulDescDestroy);
  const Setter setter = api().cublasLtMatmulDescSetAttribute;
  const auto operation = [](const View& x) { return is_row_major(x) ? CUBLAS_OP_N : CUBLAS_OP_T; };
  set(setter, description, CUBLASLT_MATMUL_DESC_TRANSA, operation(gemm.b));
  set(setter, description, CUBLASLT_MATMUL_DESC_TRANSB, operation(gemm.a));
  if (gemm.bias) {
    set(setter, description, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(setter, description, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(gemm.bias->dtype));
  }
  return description;
}

/// That of every matrix in the batch.
uint32_t batch_alignment(const View& x) {
  Address second = x.address;
  if (x.shape[0] > 1) second.offset += x.strides[0] * size_of(x.dtype);
  return static_cast<uint32_t>(std::min(alignment_of(x.address), alignment_of(second)));
}

class Product {
 public:
  Product(Gpu& gpu, Gemm gemm) : gpu_(gpu), gemm_(std::move(gemm)) {}

  std::string key() const {
    std::string text = fmt::format("gemm bias={} addend={} workspace={}", gemm_.bias.has_value(),
                                   gemm_.addend.has_value(), workspace_bytes());
    for (const View* x : {&gemm_.a, &gemm_.b, &gemm_.out}) {
      text += fmt::format(" {}{}{}@{}", x->dtype, x->shape, x->strides, batch_alignment(*x));
    }
    return text;
  }

  /// The likeliest first.
  std::vector<GemmAlgorithm> algorithms(const Arguments& arguments) const {
    Handle handle = nullptr;
    api().check_cublas(api().cublasLtMatmulPreferenceCreate(&handle));
    const Owned wishes(handle, api().cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](int attribute, auto value) {
      set(api().cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes());
    // The other ways to add up the parts of a split sum round them to 16 bits.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, batch_alignment(gemm_.b));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, batch_alignment(gemm_.a));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, batch_alignment(addend()));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, batch_alignment(gemm_.out));
    point_at_bias(arguments);
    std::vector<GemmAlgorithm> found(kCandidates);
    int count = 0;
    check(api().cublasLtMatmulAlgoGetHeuristic(gpu_.cublas(), description_.get(), b_.get(),
                                               a_.get(), addend_.get(), out_.get(), wishes.get(),
                                               kCandidates, found.data(), &count));
    found.resize(count);
    std::erase_if(found, [](const GemmAlgorithm& each) { return each.state != 0; });
    if (found.empty()) refuse();
    return found;
  }

  void run(const GemmAlgorithm& chosen, const Arguments& arguments) const {
    const auto at = [&](const View& x) { return locate(x.address, arguments); };
    const float alpha = 1;
    const float beta = gemm_.addend ? 1 : 0;
    point_at_bias(arguments);
    check(api().cublasLtMatmul(gpu_.cublas(), description_.get(), &alpha, at(gemm_.b), b_.get(),
                               at(gemm_.a), a_.get(), &beta, at(addend()), addend_.get(),
                               at(gemm_.out), out_.get(), chosen.algorithm.data(),
                               at(gemm_.workspace), workspace_bytes(), gpu_.stream()));
  }

 private:
  const View& addend() const { return gemm_.addend ? *gemm_.addend : gemm_.out; }
  uint64_t workspace_bytes() const { return gemm_.workspace.shape[0]; }

  [[noreturn]] void refuse() const { throw NoEngine("cuBLASLt has no kernel for " + key()); }

  void check(int status) const {
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) refuse();
    api().check_cublas(status);
  }

  void point_at_bias(const Arguments& arguments) const {
    if (!gemm_.bias) return;
    set<const void*>(api().cublasLtMatmulDescSetAttribute, description_,
                     CUBLASLT_MATMUL_DESC_BIAS_POINTER, locate(gemm_.bias->address, arguments));
  }

  Gpu& gpu_;
  Gemm gemm_;
  Owned description_ = description_of(gemm_);
  Owned a_ = layout_of(gemm_.a);
  Owned b_ = layout_of(gemm_.b);
  Owned addend_ = layout_of(addend());
  Owned out_ = layout_of(gemm_.out);
};

}  // namespace

ReadyCall make_ready(Gpu& gpu, const Gemm& gemm, const Arguments& arguments) {
  const auto product = std::make_shared<const Product>(gpu, gemm);
  const std::vector<GemmAlgorithm> algorithms = product->algorithms(arguments);
  const bool accumulates =
      gemm.addend && locate(gemm.addend->address, arguments) == locate(gemm.out.address, arguments);
  const size_t best = gpu.fastest(product->key(), accumulates ? 1 : algorithms.size(),
                                  [&](size_t way) { product->run(algorithms[way], arguments); });
  return [product, chosen = algorithms[best]](const Arguments& on) { product->run(chosen, on); };
}

}  // namespace sfumato::cuda
