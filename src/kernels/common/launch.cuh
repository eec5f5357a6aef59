// What a C++ caller sees, and how an export runs a plan: by launching kernels that were compiled ahead.
#ifndef STRIDE_BY_STRIDE_COMMON_LAUNCH_CUH
#define STRIDE_BY_STRIDE_COMMON_LAUNCH_CUH

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "dtypes.cuh"
#include "plan/plan.h"

struct __half;
struct __nv_bfloat16;

namespace stride_by_stride {

// A tensor in device memory. Strides count elements, and none is negative.
template <class T> struct View {
  T* data;
  Sizes sizes, strides;
};

// A View of 64-bit indices, whichever of long and long long the caller's are. T is i64 or const i64.
template <class T> struct IndexView : View<T> {
  template <class Given> IndexView(const View<Given>& view) : IndexView(view.data, view.sizes, view.strides) {}
  template <class Given> IndexView(Given* first, Sizes its_sizes, Sizes its_strides)
      : View<T>{reinterpret_cast<T*>(first), std::move(its_sizes), std::move(its_strides)} {
    static_assert(std::is_integral_v<Given> && sizeof(Given) == 8, "indices are 64-bit integers");
  }
};

// Scratch is device memory, aligned as cudaMalloc's is, that may hold anything. Most calls need none.
struct Workspace {
  void* scratch = nullptr;
  size_t scratch_bytes = 0;
  cudaStream_t stream = nullptr;
};

// The code is cudaErrorInvalidValue for bad arguments, cudaErrorNotSupported outside the kernels' limits, and
// cudaErrorMemoryAllocation if the scratch is under `scratch_bytes`. In those cases nothing was launched.
struct [[nodiscard]] Status {
  cudaError_t code = cudaSuccess;
  const char* reason = "";
  size_t scratch_bytes = 0;
};

namespace plans {

// The kernels' own name for a caller's element type, which has the same bits.
template <class T> struct ElementOf { using type = conditional_t<is_same<T, std::int64_t>, i64, T>; };
template <> struct ElementOf<__half> { using type = Half; };
template <> struct ElementOf<__nv_bfloat16> { using type = BFloat16; };
template <class T> using Element = typename ElementOf<std::remove_const_t<T>>::type;

// Where elements are compared or moved, and never cast, a bool acts as the byte that holds it.
template <class T> using Ordered = conditional_t<is_same<Element<T>, bool>, u8, Element<T>>;

// The list of compiled kernels calls the element type T, and so must the plan.
template <class T> Operand operand(const View<T>& view, const char* name = "T") {
  return {view.sizes, view.strides, reinterpret_cast<u64>(view.data),
          {name, "Bits<T>", int(sizeof(T)), is_float<Element<T>>}};
}

// An entry of CompiledKernels.
template <class Params> CompiledKernels::value_type named(const char* instance, void (*kernel)(Params)) {
  return {instance, reinterpret_cast<const void*>(kernel)};
}

inline bool is_sound(const Operand& tensor) {
  const auto is_negative = [](i64 value) { return value < 0; };
  return tensor.sizes.size() == tensor.strides.size() && (tensor.address || tensor.count() == 0) &&
         std::none_of(tensor.sizes.begin(), tensor.sizes.end(), is_negative) &&
         std::none_of(tensor.strides.begin(), tensor.strides.end(), is_negative);
}

inline cudaError_t read_limits(Target& target) {
  int device = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (!error) error = cudaDeviceGetAttribute(&target.multiprocessors, cudaDevAttrMultiProcessorCount, device);
  if (!error) error = cudaDeviceGetAttribute(&target.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return error;
}

// A kernel's static and dynamic shared memory may only pass 48 kB together if that is asked for. The limit belongs to
// the kernel and not to the launch, so every call sets the same one. Otherwise two host threads could fail each other.
inline cudaError_t allow_all_shared_memory(const void* kernel, const Target& target) {
  cudaFuncAttributes attributes;
  if (const cudaError_t error = cudaFuncGetAttributes(&attributes, kernel)) return error;
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              target.shared_bytes - int(attributes.sharedSizeBytes));
}

inline cudaError_t enqueue(Launch& launch, const Target& target, cudaStream_t stream) {
  const void* const kernel = target.compiled->at(launch.kernel.instance);
  if (launch.shared_bytes > 32 * 1024)
    if (const cudaError_t error = allow_all_shared_memory(kernel, target)) return error;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(launch.grid), config.blockDim = dim3(launch.block);
  config.dynamicSmemBytes = launch.shared_bytes, config.stream = stream;
  void* arguments[] = {launch.params.data()};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

// Plans the problem that describe(target) gives, and launches the plan. A null among `tensors` is skipped.
template <class P, class Describe>
Status run_plan(const Methods<P>& held, const CompiledKernels& compiled, std::initializer_list<const Operand*> tensors,
                const Workspace& workspace, Describe describe) {
  for (const Operand* tensor : tensors)
    if (tensor && !is_sound(*tensor))
      return {cudaErrorInvalidValue, "a view needs data, and one stride for each size, and none may be negative"};
  Target target = {0, 0, &compiled, false, workspace.scratch != nullptr};
  cudaError_t error = read_limits(target);
  const P problem = describe(target);
  if (problem.error) return {cudaErrorInvalidValue, problem.error};
  if (error) return {error, cudaGetErrorString(error)};
  if (problem.is_empty) return {};

  Plan plan(reinterpret_cast<u64>(workspace.scratch));
  const Method<P>* method = choose(held, problem);
  if (method) method->plan(problem, plan);
  const auto is_compiled = [&](const Launch& launch) { return compiled.count(launch.kernel.instance) > 0; };
  if (!method || !std::all_of(plan.launches.begin(), plan.launches.end(), is_compiled))
    return {cudaErrorNotSupported, "the call is outside the limits of every kernel here"};

  const size_t needed = plan.scratch_bytes;
  if (needed > (workspace.scratch ? workspace.scratch_bytes : 0))
    return {cudaErrorMemoryAllocation, "it needs more scratch: see scratch_bytes", needed};
  if (needed && plan.scratch % vector_bytes) return {cudaErrorInvalidValue, "scratch must be aligned to 16 bytes"};
  for (Launch& launch : plan.launches)
    if (!error) error = enqueue(launch, target, workspace.stream);
  return {error, cudaGetErrorString(error), needed};
}

}  // namespace plans
}  // namespace stride_by_stride
#endif
