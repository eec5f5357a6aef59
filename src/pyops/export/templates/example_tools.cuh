// What example.cu needs besides the kernel: tensors with a copy on the host, and checks.
#ifndef STRIDE_BY_STRIDE_EXAMPLE_TOOLS_CUH
#define STRIDE_BY_STRIDE_EXAMPLE_TOOLS_CUH

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "kernels/common/launch.cuh"

namespace stride_by_stride {

inline void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", otherwise);
  std::exit(1);
}
inline void require(cudaError_t error) { require(!error, cudaGetErrorString(error)); }

inline i64 draw(i64 below) { return std::rand() % below; }

// The coordinates of element number `flat`.
inline Sizes coordinates(i64 flat, const Sizes& sizes) {
  Sizes at(sizes.size());
  for (int dim = int(sizes.size()) - 1; dim >= 0; flat /= sizes[dim--]) at[dim] = flat % sizes[dim];
  return at;
}

inline i64 flat_index(const Sizes& at, const Sizes& sizes) {
  i64 flat = 0;
  for (size_t dim = 0; dim < at.size(); ++dim) flat = flat * sizes[dim] + at[dim];
  return flat;
}

template <class T> struct Tensor {
  static constexpr double precision = is_same<T, BFloat16> ? 0x1p-7 : is_same<T, Half> ? 0x1p-10 : 1e-5;
  Sizes sizes, strides;
  i64 offset, count;
  std::vector<Bits<T>> host;
  T* device = nullptr;

  Tensor(Sizes sizes, Sizes strides, i64 offset)
      : sizes(sizes), strides(strides), offset(offset), count(product(sizes)) {
    host.resize(address(coordinates(count - 1, sizes)) + 1);
    require(cudaMalloc(&device, host.size() * sizeof(T)));
    upload();
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() { cudaFree(device); }

  View<const T> in() const { return {device + offset, sizes, strides}; }
  View<T> out() const { return {device + offset, sizes, strides}; }
  void upload() { require(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice)); }
  void download() { require(cudaMemcpy(host.data(), device, host.size() * sizeof(T), cudaMemcpyDeviceToHost)); }

  // Whole numbers from `least` up, which every type holds exactly. The gaps get them too.
  void randomize(i64 least = is_float<T> ? -120 : 0, i64 choices = is_float<T> ? 241 : 121) {
    for (auto& bits : host) bits = bit_cast<Bits<T>>(T(acc_t<T>(least + draw(choices))));
    upload();
  }
  bool holds(const Sizes& at) const {
    for (size_t dim = 0; dim < at.size(); ++dim)
      if (at[dim] < 0 || at[dim] >= sizes[dim]) return false;
    return true;
  }
  i64 address(const Sizes& at) const {
    i64 found = offset;
    for (size_t dim = 0; dim < at.size(); ++dim) found += at[dim] * strides[dim];
    return found;
  }
  double operator[](const Sizes& at) const { return acc_t<T>(bit_cast<T>(host[address(at)])); }
  double operator[](i64 flat) const { return (*this)[coordinates(flat, sizes)]; }
};

// Makes a call, with scratch if it asks for some.
template <class Call> void run(Call call) {
  Workspace workspace;
  Status status = call(workspace);
  if (status.code == cudaErrorMemoryAllocation) {
    require(cudaMalloc(&workspace.scratch, workspace.scratch_bytes = status.scratch_bytes));
    status = call(workspace);
  }
  require(!status.code, status.reason);
  require(cudaDeviceSynchronize());
  require(cudaFree(workspace.scratch));
}

// Calls check(i) for every i below `count`, or for the two ends and a sample if there are more than `most`.
template <class Check> void for_some(i64 count, i64 most, Check check) {
  for (i64 i = 0; i < minimum(count, most); ++i) check(count <= most ? i : i < 2 ? i * (count - 1) : draw(count));
}

// With its choices held fixed the op is linear, so input · grad_input must equal output · grad_output.
template <class T>
void check_gradient(Tensor<T>& input, Tensor<T>& grad_input, Tensor<T>& output, Tensor<T>& grad_output) {
  grad_input.download();
  double difference = 0, squares = 0;
  const auto add = [&](const Tensor<T>& values, const Tensor<T>& grads, double sign) {
    for (i64 i = 0; i < values.count; ++i) {
      const double term = values[i] * grads[i];
      difference += sign * term, squares += term * term;
    }
  };
  add(input, grad_input, 1), add(output, grad_output, -1);
  require(std::abs(difference) <= 4 * input.precision * std::sqrt(squares), "the gradient is wrong");
}

}  // namespace stride_by_stride
#endif
