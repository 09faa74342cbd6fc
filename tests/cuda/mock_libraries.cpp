// cuBLASLt and cuDNN read their descriptors here as their manuals say, and the CPU does the sums.

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <sstream>

#include "cuda/mock_gpu.h"
#include "sfumato/core/backend.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"

namespace sfumato::test {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace): NVIDIA's constants

constexpr int kRefusal = 3000;

struct Descriptor {
  static Descriptor& of(const void* handle) {
    return *static_cast<Descriptor*>(const_cast<void*>(handle));
  }
  static int make(Handle* handle, int type) {
    *handle = new Descriptor{type};
    return 0;
  }
  static int destroy(Handle handle) {
    delete &of(handle);
    return 0;
  }
  static int set(Handle handle, int attribute, const void* value, size_t bytes) {
    of(handle).attributes[attribute].assign(static_cast<const char*>(value), bytes);
    return 0;
  }

  template <class T>
  std::vector<T> all(int attribute) const {
    const std::string& bytes = attributes.at(attribute);
    require(bytes.size() % sizeof(T) == 0, "attribute {} has the wrong size", attribute);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  template <class T>
  T one(int attribute, T otherwise = {}) const {
    return attributes.contains(attribute) ? all<T>(attribute).at(0) : otherwise;
  }

  const Descriptor& child(int attribute) const { return of(one<Handle>(attribute)); }

  /// With all that it refers to, as cuDNN's JSON has it.
  std::string text() const {
    std::string result = fmt::format("{} {} ", type, attributes.size());
    for (const auto& [attribute, bytes] : attributes) {
      const bool is_link = links.contains(attribute);
      result += fmt::format("{} {:d} {}:", attribute, is_link, bytes.size());
      if (is_link) {
        for (const Handle each : all<Handle>(attribute)) result += of(each).text();
      } else {
        result += bytes;
      }
    }
    return result;
  }

  void parse(std::istream& stream) {
    size_t count = 0;
    for (stream >> type >> count; stream && count > 0; --count) {
      int attribute = 0;
      bool is_link = false;
      size_t size = 0;
      (stream >> attribute >> is_link >> size).ignore();
      std::string& bytes = attributes[attribute] = std::string(size, '\0');
      if (!is_link) stream.read(bytes.data(), std::ssize(bytes));
      for (size_t at = 0; is_link && at < size; at += sizeof(Handle)) {
        const Handle part = parsed.emplace_back(std::make_shared<Descriptor>()).get();
        of(part).parse(stream);
        std::memcpy(&bytes[at], &part, sizeof(Handle));
      }
    }
  }

  int type;
  std::map<int, std::string> attributes;
  std::set<int> links;  ///< The attributes that are other descriptors.
  std::vector<std::shared_ptr<Descriptor>> parsed;
  Shape matrix;  ///< cuBLASLt's rows, columns and leading dimension.
};

/// A tensor in the GPU's memory.
struct Place {
  Tensor read() const {
    const Tensor flat =
        Tensor::from(MockGpu::behind(address), dtype, {DType::F32, {extent(shape, strides)}});
    return {{DType::F32, shape}, {flat.storage().buffer, {strides}}};
  }

  void write(const Tensor& x) const {
    require(x.shape() == shape, "a result of {} does not fit {}", x.type(), to_string(shape));
    std::vector<std::byte> values(x.element_count() * size_of(dtype));
    x.read(values.data(), dtype);
    std::byte* target = MockGpu::behind(address);
    const int64_t size = size_of(dtype);
    Shape index(shape.size());
    for (int64_t i = 0, offset = 0; i < x.element_count(); ++i) {
      std::memcpy(target + offset * size, &values[i * size], size);
      for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
        offset += strides[axis];
        if (++index[axis] < shape[axis]) break;
        offset -= std::exchange(index[axis], 0) * strides[axis];
      }
    }
  }

  const void* address;
  DType dtype;
  Shape shape;
  Strides strides;
};

void queue_on_cpu(std::function<void()> work) {
  MockGpu::queue([work = std::move(work)] {
    const BackendScope cpu(default_backend());
    const Autocast exact(DType::F32);
    work();
  });
}

void require_aligned(const void* address, int64_t bytes) {
  require(reinterpret_cast<intptr_t>(address) % bytes == 0, "an address is not aligned to {}",
          bytes);
}

Place column_major(const void* address, Handle handle, int operation = CUBLAS_OP_N) {
  const Descriptor& layout = Descriptor::of(handle);
  const Shape& matrix = layout.matrix;
  require(matrix[2] >= matrix[0], "the leading dimension is less than the rows");
  Place place{address,
              layout.type == CUDA_R_32F   ? DType::F32
              : layout.type == CUDA_R_16F ? DType::F16
                                          : DType::BF16,
              {layout.one<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1), matrix[0], matrix[1]},
              {layout.one<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1, matrix[2]}};
  if (operation == CUBLAS_OP_T) {
    std::swap(place.shape[1], place.shape[2]);
    std::swap(place.strides[1], place.strides[2]);
  }
  return place;
}

bool refuses_bias(Handle description, MockGpu::Fault fault) {
  return MockGpu::instance().fault == fault &&
         Descriptor::of(description).attributes.contains(CUBLASLT_MATMUL_DESC_EPILOGUE);
}

int multiply(Handle, Handle description, const void* alpha, const void* a_address, Handle a_layout,
             const void* b_address, Handle b_layout, const void* beta, const void* c_address,
             Handle c_layout, void* d_address, Handle d_layout, const void* algorithm,
             void* workspace, size_t, Handle) {
  if (refuses_bias(description, MockGpu::Fault::LaunchesNoBias)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const Descriptor& settings = Descriptor::of(description);
  const Place a = column_major(a_address, a_layout, settings.one<int>(CUBLASLT_MATMUL_DESC_TRANSA));
  const Place b = column_major(b_address, b_layout, settings.one<int>(CUBLASLT_MATMUL_DESC_TRANSB));
  const Place c = column_major(c_address, c_layout);
  const Place d = column_major(d_address, d_layout);
  require(a.dtype == b.dtype && c.dtype == d.dtype && (d.dtype == a.dtype || d.dtype == DType::F32),
          "cuBLASLt takes no such types");
  require(a.shape[0] == d.shape[0] && b.shape[0] == d.shape[0], "the batches differ");
  require_aligned(workspace, 256);
  const auto* promised = static_cast<const uint64_t*>(algorithm);
  for (const Place* each : {&a, &b, &c, &d}) {
    require_aligned(each->address, static_cast<int64_t>(*promised++));
  }
  std::optional<Place> bias;
  if (settings.one<int>(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    require(
        settings.one<int>(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1) == Descriptor::of(d_layout).type,
        "the bias is not in the type of the result");
    bias = {
        settings.one<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), d.dtype, {d.shape[1], 1}, {1, 0}};
  }
  const float kept = *static_cast<const float*>(beta);
  if (MockGpu::instance().fault == MockGpu::Fault::DropsBias && kept != 0 && a.dtype != d.dtype) {
    bias.reset();
  }
  queue_on_cpu([=, gain = *static_cast<const float*>(alpha)] {
    Tensor result = matmul(a.read(), b.read()) * gain;
    if (kept != 0) result = result + c.read() * kept;
    d.write(bias ? result + bias->read() : result);
  });
  return 0;
}

/// Runs the operations of a cuDNN graph in their order.
class Interpreter {
 public:
  explicit Interpreter(const Descriptor& pack) {
    const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (const int64_t each : pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)) {
      addresses_.emplace(each, pointers.at(addresses_.size()));
    }
  }

  void run(const Descriptor& operation) {
    operation_ = &operation;
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return out(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                   conv(in(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                        in(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), {},
                        options(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)));
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return gradient(op::conv_input_gradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                        options(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX));
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return gradient(op::conv_weight_gradient, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                        options(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X));
      case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
        return attend();
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return out(
            CUDNN_ATTR_OPERATION_MATMUL_CDESC,
            matmul(in(CUDNN_ATTR_OPERATION_MATMUL_ADESC), in(CUDNN_ATTR_OPERATION_MATMUL_BDESC)));
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return out(CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
                   sum(in(CUDNN_ATTR_OPERATION_REDUCTION_XDESC), {-1}, true));
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return out(CUDNN_ATTR_OPERATION_RESHAPE_YDESC,
                   transpose(in(CUDNN_ATTR_OPERATION_RESHAPE_XDESC)));
      default:
        return out(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, pointwise());
    }
  }

 private:
  int64_t identifier(int attribute) const {
    return operation_->child(attribute).one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  }

  Place place(int attribute) {
    const Descriptor& tensor = operation_->child(attribute);
    const int type = tensor.one<int>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    return {addresses_[identifier(attribute)],
            type == CUDNN_DATA_FLOAT  ? DType::F32
            : type == CUDNN_DATA_HALF ? DType::F16
                                      : DType::BF16,
            tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
            tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
  }

  Tensor in(int attribute) {
    const Descriptor& tensor = operation_->child(attribute);
    const Place where = place(attribute);
    if (tensor.one<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0) {
      return Tensor::from(where.address, DType::F32, {DType::F32, {}});
    }
    if (where.address == nullptr) return unstored_.at(identifier(attribute));
    require_aligned(where.address, tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    return where.read();
  }

  void out(int attribute, const Tensor& result) {
    const Place where = place(attribute);
    if (where.address != nullptr) return where.write(result);
    require(result.shape() == where.shape, "an unstored tensor has the wrong shape");
    unstored_[identifier(attribute)] = cast(cast(result, where.dtype), DType::F32);
  }

  /// In each of the three operations, the settings and the weight are numbered just before x.
  ConvOptions options(int x) {
    const Descriptor& settings = operation_->child(x - 2);
    return {settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
            settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
            settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
            settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
            place(x).shape[1] / place(x - 1).shape[1]};
  }

  void gradient(const Op& op, int first, int second, int result, const ConvOptions& options) {
    out(result, apply(op, {in(first), in(second)}, op::ConvGradient{options, place(result).shape}));
  }

  void attend() {
    const Tensor scores = matmul(in(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                                 transpose(in(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC))) *
                          in(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
    out(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, logsumexp(scores, {-1}, true));
    out(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
        matmul(softmax(scores, -1), in(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC)));
  }

  Tensor pointwise() {
    const int mode = operation_->child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                         .one<int>(CUDNN_ATTR_POINTWISE_MODE);
    Tensor x = in(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    if (mode == CUDNN_POINTWISE_IDENTITY) return x;
    if (mode == CUDNN_POINTWISE_EXP) return exp(x);
    const Tensor b = in(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    return mode == CUDNN_POINTWISE_MUL ? x * b : x - b;
  }

  std::map<int64_t, const void*> addresses_;
  std::map<int64_t, Tensor> unstored_;
  const Descriptor* operation_ = nullptr;
};

int status_for(const Descriptor& graph) {
  const bool is_attention = graph.child(CUDNN_ATTR_OPERATIONGRAPH_OPS).type >
                            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
  const MockGpu& gpu = MockGpu::instance();
  if (is_attention) return gpu.refuses_attention ? kRefusal : 0;
  return gpu.fault == MockGpu::Fault::RefusesConvolution ? kRefusal : 0;
}

int write_plan(const Descriptor& plan, int64_t room, int64_t* count, void* values) {
  if (MockGpu::instance().fault == MockGpu::Fault::WritesNoPlans) return kRefusal;
  Descriptor portable = plan;
  portable.attributes.erase(CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
  const std::string text = portable.text();
  *count = std::ssize(text);
  text.copy(static_cast<char*>(values), room);
  return 0;
}

int finalise(Handle handle) {
  Descriptor& plan = Descriptor::of(handle);
  const auto json = plan.attributes.find(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
  if (json == plan.attributes.end()) return 0;
  std::istringstream stream(json->second);
  plan.parse(stream);
  if (!stream || MockGpu::instance().fault == MockGpu::Fault::ReadsNoPlans) return kRefusal;
  return status_for(plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
}

/// The heuristics propose one configuration, which here holds the operations themselves.
int get_attribute(Handle handle, int attribute, int, int64_t room, int64_t* count, void* values) {
  if (attribute == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION) {
    return write_plan(Descriptor::of(handle), room, count, values);
  }
  *count = attribute == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE ? 0 : 1;
  if (attribute == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) *static_cast<int64_t*>(values) = 0;
  if (attribute != CUDNN_ATTR_ENGINEHEUR_RESULTS) return 0;
  const Descriptor& graph = Descriptor::of(handle).child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  Descriptor::of(*static_cast<Handle*>(values)) = graph;
  ++MockGpu::instance().searches;
  return status_for(graph);
}

int execute(Handle, Handle plan, Handle pack) {
  const auto operations = Descriptor::of(plan)
                              .child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                              .all<Handle>(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  queue_on_cpu([operations, addresses = Descriptor::of(pack)] {
    Interpreter interpreter(addresses);
    for (const Handle each : operations) interpreter.run(Descriptor::of(each));
  });
  return 0;
}

size_t size_of_attribute(int type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const std::array wide{CUDNN_TYPE_HANDLE, CUDNN_TYPE_INT64, CUDNN_TYPE_VOID_PTR,
                        CUDNN_TYPE_BACKEND_DESCRIPTOR};
  return std::ranges::count(wide, type) > 0 ? 8 : 4;
}

int make_handle(Handle* handle) {
  *handle = &MockGpu::instance();
  return 0;
}

}  // namespace

void imitate_cublas(Api& api) {
  api.cublasLtGetVersion = [] { return size_t{0}; };
  api.cublasLtCreate = make_handle;
  api.cublasLtMatmulDescCreate = [](Handle* handle, int, int) {
    return Descriptor::make(handle, 0);
  };
  api.cublasLtMatmulPreferenceCreate = [](Handle* handle) { return Descriptor::make(handle, 0); };
  api.cublasLtMatrixLayoutCreate = [](Handle* handle, int type, uint64_t rows, uint64_t columns,
                                      int64_t leading) {
    Descriptor::make(handle, type);
    Descriptor::of(*handle).matrix = {static_cast<int64_t>(rows), static_cast<int64_t>(columns),
                                      leading};
    return 0;
  };
  api.cublasLtMatmulDescSetAttribute = api.cublasLtMatrixLayoutSetAttribute =
      api.cublasLtMatmulPreferenceSetAttribute = Descriptor::set;
  api.cublasLtMatmulDescDestroy = api.cublasLtMatrixLayoutDestroy =
      api.cublasLtMatmulPreferenceDestroy = Descriptor::destroy;
  // Its one algorithm is the alignments that it was promised.
  api.cublasLtMatmulAlgoGetHeuristic = [](Handle, Handle description, Handle, Handle, Handle,
                                          Handle, Handle wishes, int, GemmAlgorithm* found,
                                          int* count) {
    *found = {};
    for (int i = 0; i < 4; ++i) {
      found->algorithm[i] =
          Descriptor::of(wishes).one<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
    }
    *count = refuses_bias(description, MockGpu::Fault::ProposesNoBias) ? 0 : 1;
    return 0;
  };
  api.cublasLtMatmul = multiply;
}

void imitate_cudnn(Api& api) {
  api.cudnnGetVersion = [] { return size_t{0}; };
  api.cudnnGetErrorString = [](int) { return "a mock's refusal"; };
  api.cudnnGetLastErrorString = [](char*, size_t) {};
  api.cudnnCreate = make_handle;
  api.cudnnSetStream = [](Handle, Handle) { return 0; };
  api.cudnnBackendCreateDescriptor = [](int type, Handle* handle) {
    return Descriptor::make(handle, type);
  };
  api.cudnnBackendDestroyDescriptor = Descriptor::destroy;
  api.cudnnBackendSetAttribute = [](Handle handle, int attribute, int type, int64_t count,
                                    const void* values) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) Descriptor::of(handle).links.insert(attribute);
    return Descriptor::set(handle, attribute, values, count * size_of_attribute(type));
  };
  api.cudnnBackendGetAttribute = get_attribute;
  api.cudnnBackendFinalize = finalise;
  api.cudnnBackendExecute = execute;
}

}  // namespace sfumato::test
