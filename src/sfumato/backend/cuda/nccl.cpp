#include "sfumato/backend/cuda/nccl.h"

#include <array>

#include "sfumato/backend/cuda/library.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato::cuda {
namespace {

// NCCL 2's binary interface, as nccl.h gives it.
constexpr int kFloat32 = 7;
constexpr int kSum = 0;
struct UniqueId {
  std::array<char, 128> bytes;
};

class Nccl {
 public:
  /// A process is one rank of one job, so it has one communicator.
  static Nccl& instance() {
    static Nccl nccl;
    return nccl;
  }

  /// Needs a Turn.
  void sum(Gpu& gpu, Collectives& group, const Arguments& arguments, size_t count) {
    if (communicator_ == nullptr) connect(group);
    // A stream would wait for ever for a rank that has stopped. So all go on from here, or none.
    group.poll(0);
    check(all_reduce_(arguments.inputs[0], arguments.outputs[0], count, kFloat32, kSum,
                      communicator_, gpu.stream()));
  }

 private:
  void connect(Collectives& group) {
    UniqueId id{};
    if (group.rank() == 0) check(get_unique_id_(&id));
    group.gather({id.bytes.data(), id.bytes.size()}).front().copy(id.bytes.data(), id.bytes.size());
    Handle connected = nullptr;
    check(init_rank_(&connected, group.size(), id, group.rank()));
    communicator_ = connected;
  }

  void check(int result) const {
    if (result == 0) return;
    fail("NCCL reports \"{}\": give each rank a GPU of its own, or set NCCL_DEBUG=WARN for more",
         error_string_(result));
  }

  using GetUniqueId = int(UniqueId*);
  using InitRank = int(Handle*, int ranks, UniqueId, int rank);
  using AllReduce = int(const void*, void*, size_t, int type, int operation, Handle, Handle stream);
  using ErrorString = const char*(int);

  Library library_ = Library::open("libnccl.so.2");
  GetUniqueId* get_unique_id_ = library_.get<GetUniqueId>("ncclGetUniqueId");
  InitRank* init_rank_ = library_.get<InitRank>("ncclCommInitRank");
  AllReduce* all_reduce_ = library_.get<AllReduce>("ncclAllReduce");
  ErrorString* error_string_ = library_.get<ErrorString>("ncclGetErrorString");
  Handle communicator_ = nullptr;
};

}  // namespace

std::optional<Kernel> nccl_kernel(Gpu& gpu, const Node& node,
                                  std::span<const Strides> input_strides) {
  if (node.op != &op::all_reduce) return {};
  const Shape& shape = node.inputs[0].shape();
  if (!same_strides(shape, input_strides[0], row_major(shape))) return {};
  Nccl& nccl = Nccl::instance();
  Collectives& group = *node.attributes.as<op::AllReduce>().group;
  const auto count = static_cast<size_t>(element_count(shape));
  return Kernel{.name = "nccl", .run = [&gpu, &nccl, &group, count](const Arguments& arguments) {
                  const Gpu::Turn turn(gpu);
                  gpu.refuse_recording();
                  nccl.sum(gpu, group, arguments, count);
                }};
}

}  // namespace sfumato::cuda
